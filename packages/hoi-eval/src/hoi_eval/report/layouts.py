"""Which metrics go into which table, under which headings."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    group: str
    heading: str
    metric: str


@dataclass(frozen=True)
class Layout:
    title: str
    columns: list[Column]


SUITE_TITLES = {
    "dehoi": "DEHOI: the verb, with the hand or the object removed",
    "status": "STATUS Bench: object states and their changes",
    "droid": "DROID: the verb of a robot's instruction",
    "egomcq": "EgoMCQ: which of five clips a narration describes",
    "ek-mir": "EK-MIR: multi-instance retrieval",
    "ek-mir-unseen": "EK-MIR-Unseen: retrieval on unseen pairs of verb and noun",
    "clips": "Clips: each clip against all the candidate texts",
}
CUES = {"hand_centric": "Hand-centric", "object_centric": "Object-centric"}
VARIANTS = {**CUES, "original": "Original"}
CONTROLS = {
    "background_inpainted": "Background inpainted",
    "hand_centric_blurred": "Hand-centric, blurred",
    "object_centric_blurred": "Object-centric, blurred",
    "hand_centric_warped": "Hand-centric, warped",
    "object_centric_warped": "Object-centric, warped",
}
VIEWS = {
    "left": "Left view",
    "right": "Right view",
    "exterior_1": "Exterior camera 1",
    "exterior_2": "Exterior camera 2",
    "wrist": "Wrist view",
}
VERB_TASKS = {"dehoi": VARIANTS, "droid": VIEWS}


def _top(tasks: Mapping[str, str], suffix: str = "") -> list[Column]:
    return [
        Column(group, f"Top-{k}", f"{task}_top{k}{suffix}")
        for task, group in tasks.items()
        for k in (1, 5)
    ]


def _plain(**headings: str) -> list[Column]:
    return [Column("", heading, metric) for metric, heading in headings.items()]


_RETRIEVAL = [
    Column(group, heading, metric + way)
    for metric, group in (("map", "mAP"), ("ndcg", "nDCG"))
    for way, heading in (("_v2t", "Video to text"), ("_t2v", "Text to video"), ("", "Mean"))
]
_STATUS = _plain(
    state_identification="State identification",
    image_retrieval="Image retrieval",
    change_identification="Change identification",
)
_CLIPS = _plain(
    top1="Top-1",
    top5="Top-5",
    verb_top1="Verb",
    noun_top1="Noun",
    mean_class_top1="Mean class",
)

LAYOUTS = {
    "dehoi": [
        Layout("DEHOI accuracy (as in the paper's Table 1)", _top(VARIANTS)),
        Layout("DEHOI drop from the originals (as in the paper's Table 1)", _top(CUES, "_drop")),
        Layout("DEHOI artefact controls (as in the paper's Table 4)", _top(CONTROLS)),
        Layout("DEHOI drop of each control from the clips it alters", _top(CONTROLS, "_drop")),
    ],
    "status": [Layout("STATUS Bench accuracy (as in the paper's Table 3)", _STATUS)],
    "droid": [Layout("DROID accuracy (as in the paper's Table 3)", _top(VIEWS))],
    "egomcq": [
        Layout(
            "EgoMCQ accuracy (as in the paper's Table 7)",
            _plain(inter="Inter-video", intra="Intra-video"),
        )
    ],
    "ek-mir": [Layout("EK-MIR (as in the paper's Table 7)", _RETRIEVAL)],
    "ek-mir-unseen": [Layout("EK-MIR-Unseen (as in the paper's Table 7)", _RETRIEVAL)],
    "clips": [Layout("Clip-to-text accuracy", _CLIPS)],
}
