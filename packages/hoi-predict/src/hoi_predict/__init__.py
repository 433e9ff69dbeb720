"""A video-language model on your own video: rankings, timelines, boxes and explanations."""

from hoi_predict.boxes import find_boxes
from hoi_predict.embedding import Embeddings, embed
from hoi_predict.explaining import Explanation, explain
from hoi_predict.pictures import Strip, draw_strips
from hoi_predict.predicting import predict
from hoi_predict.ranking import Match, rank
from hoi_predict.results import Prediction, Predictions
from hoi_predict.segmenting import segment
from hoi_predict.settings import Settings
from hoi_predict.timeline import Segment, Timeline

__all__ = [
    "Embeddings",
    "Explanation",
    "Match",
    "Prediction",
    "Predictions",
    "Segment",
    "Settings",
    "Strip",
    "Timeline",
    "draw_strips",
    "embed",
    "explain",
    "find_boxes",
    "predict",
    "rank",
    "segment",
]
