"""Evaluation suites, metrics and reports for any video-language model."""

from hoi_eval.evaluation import evaluate, validator
from hoi_eval.model import VideoTextModel
from hoi_eval.retrieval import retrieval_metrics
from hoi_eval.scores import SuiteResult

__all__ = ["SuiteResult", "VideoTextModel", "evaluate", "retrieval_metrics", "validator"]
