"""The paper's own figures, in percent, from its Tables 1, 3, 4 and 7. None is measured here."""

from collections.abc import Mapping, Sequence

from hoi_eval.suites.dehoi import MADE_FROM

Rows = dict[str, dict[str, float]]

LAVILA, HELPING_HANDS, METHOD = "LaViLa", "Helping Hands", "its own model"


def _rows(metrics: Sequence[str], rows: Mapping[str, Sequence[float]]) -> Rows:
    return {model: dict(zip(metrics, values, strict=True)) for model, values in rows.items()}


def _top1_and_top5(*tasks: str) -> list[str]:
    return [f"{task}_top{k}" for task in tasks for k in (1, 5)]


def _dehoi() -> Rows:
    rows = _rows(
        _top1_and_top5("hand_centric", "object_centric", "original"),
        {
            LAVILA: (12.7, 30.3, 10.3, 22.9, 18.5, 42.8),
            HELPING_HANDS: (15.7, 33.5, 14.2, 28.3, 23.8, 48.4),
            METHOD: (19.2, 42.4, 19.5, 38.8, 26.9, 55.3),
            "EgoVideo, on far more data": (14.1, 31.0, 16.4, 35.1, 22.9, 46.1),
        },
    )
    controls = {
        "background_inpainted": (26.1, 54.9),
        "hand_centric_blurred": (18.7, 41.2),
        "object_centric_blurred": (19.6, 38.9),
        "hand_centric_warped": (19.4, 42.4),
        "object_centric_warped": (19.5, 38.8),
    }
    for control, values in controls.items():
        rows[METHOD].update(zip(_top1_and_top5(control), values, strict=True))
    for row in rows.values():
        for kind, source in MADE_FROM.items():
            for metric, whole in zip(_top1_and_top5(kind), _top1_and_top5(source), strict=True):
                if metric in row:
                    row[f"{metric}_drop"] = round(row[whole] - row[metric], 1)
    return rows


_RETRIEVAL = ("map_v2t", "map_t2v", "map", "ndcg_v2t", "ndcg_t2v", "ndcg")

PUBLISHED: dict[str, Rows] = {
    "dehoi": _dehoi(),
    "status": _rows(
        ("state_identification", "image_retrieval", "change_identification"),
        {
            LAVILA: (49.1, 50.5, 24.7),
            HELPING_HANDS: (48.4, 50.7, 26.5),
            METHOD: (49.4, 50.7, 30.0),
        },
    ),
    "droid": _rows(
        _top1_and_top5("left", "right", "wrist"),
        {
            LAVILA: (2.9, 20.1, 2.9, 20.3, 2.6, 17.3),
            HELPING_HANDS: (4.0, 25.8, 4.3, 25.6, 3.2, 18.9),
            METHOD: (4.7, 26.0, 4.7, 26.1, 3.4, 20.6),
        },
    ),
    "egomcq": _rows(
        ("inter", "intra"),
        {LAVILA: (94.2, 63.2), HELPING_HANDS: (94.5, 63.0), METHOD: (93.9, 62.5)},
    ),
    "ek-mir": _rows(
        _RETRIEVAL,
        {
            LAVILA: (39.7, 31.7, 35.7, 36.1, 33.2, 34.6),
            HELPING_HANDS: (42.3, 32.7, 37.5, 39.3, 36.2, 37.8),
            METHOD: (40.4, 32.6, 36.5, 40.1, 37.5, 38.8),
        },
    ),
    "ek-mir-unseen": _rows(
        _RETRIEVAL,
        {
            LAVILA: (33.8, 41.6, 37.7, 30.6, 23.7, 27.2),
            HELPING_HANDS: (33.4, 41.5, 37.4, 31.9, 25.7, 28.8),
            METHOD: (33.7, 41.0, 37.4, 33.2, 27.2, 30.2),
        },
    ),
}
