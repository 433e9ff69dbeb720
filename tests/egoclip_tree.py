"""A small EgoClip folder, laid out as users hold it, from frames that show their own numbers."""

import pickle

import numpy as np

from numbered import write_numbered

UID = "0a1b2c3d-0000-4000-8000-00000000000a"
BOXES = "hand_object_clip_per_video_4f_lavila_narrator_640"
HEADER = (
    "video_uid\tvideo_dur\tnarration_source\tnarration_ind\tnarration_time\t"
    "clip_start\tclip_end\tclip_text\ttag_verb\ttag_noun\t"
)
SECONDS = 606
# Start, end, and the frames that Helping Hands' formula gives, worked out separately.
CLIPS = [
    (-0.2, 0.8, [3, 9, 14, 20]),
    (14.5, 15.5, [438, 445, 453, 460]),  # Crosses AVION's chunks.
    (299.0, 301.0, [8977, 8992, 9007, 9021]),  # Crosses LaViLa's too.
    (599.5, 600.5, [17988, 17995, 18003, 18010]),  # Crosses every layout's.
    (602.1234, 602.2, [18064, 18065, 18066, 18066]),
]
# The folder of a video, the seconds in a chunk, and how chunks are named.
LAYOUTS = {
    "as downloaded": ("v2/full_scale", None, None),
    "egovlp": (f"videos_256_chunked/{UID}", 600, lambda second: second // 600),
    "lavila": (f"video_5min_chunks_288px/{UID}.mp4", 300, int),
    "avion": (f"videos_320px_15sec/{UID}.mp4", 15, int),
}


def line(number, start, end, text, uid=UID):
    cells = (uid, SECONDS, "narration_pass_1", number, (start + end) / 2, start, end, text)
    return "\t".join(map(str, cells)) + f"\t[{number % 118}]\t[{number % 582}, 581]\t"


def write_annotations(root):
    lines = [line(i, start, end, f"#C C does thing {i}") for i, (start, end, _) in enumerate(CLIPS)]
    lines[1:1] = [lines[0] + "a field too many", f"{UID}\tcut short", lines[0].replace("[0]", "[x")]
    lines[-1] = lines[-1].replace("thing", 'a 5" thing')
    root.mkdir(parents=True, exist_ok=True)
    (root / "egoclip.csv").write_text("\n".join([HEADER, *lines]) + "\n")
    for kind, count in (("verb", 118), ("noun", 582)):
        rows = [f"\"{kind}_{i}_(a,_b)\",\"['a', 'b']\"" for i in range(count)]
        (root / f"narration_{kind}_taxonomy.csv").write_text("\n".join(["label,group", *rows]))
    files = {}
    for start, _, frames in CLIPS[1:]:
        entries = {i: _detections(frame) for i, frame in enumerate(frames) if i != 2}
        clip = {"info": {"height": 640, "width": 1280}, **entries}
        files.setdefault(int(start // 600), {})[round(start, 3) + 0.001 * (start > 600)] = clip
    (root / BOXES / UID).mkdir(parents=True)
    for window, clips in files.items():
        (root / BOXES / UID / f"{window}.handobj.pkl").write_bytes(pickle.dumps(clips))


def best_hand(frame):
    """As fractions. It tells which frame it was detected on."""
    return [frame % 640 / 1280, 0.25, 0.75, 0.5]


def _detections(frame):
    best = np.array(best_hand(frame)) * [1280, 640, 1280, 640]
    hands = np.array([[0, 0, 9, 9, 0.2], [*best, 0.9], [0, 0, 640, 320, 0.6]], np.float32)
    return {"hand_dets": np.pad(hands, [(0, 0), (0, 5)]), "obj_dets": None}


def write_tree(root, layout):
    write_annotations(root)
    folder, seconds, name = LAYOUTS[layout]
    quick = {"height": 16, "gop_size": 60, "options": {"preset": "ultrafast"}}
    for first in range(0, SECONDS, seconds or SECONDS):
        frames = range(30 * first, 30 * min(first + (seconds or SECONDS), SECONDS))
        write_numbered(root / folder / f"{name(first) if name else UID}.mp4", frames, **quick)
    return root
