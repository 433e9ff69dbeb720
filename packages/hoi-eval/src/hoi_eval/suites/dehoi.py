"""Tables 1 and 4: the verb, given the noun, with the hand or the object painted out."""

from functools import cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

from hoi_data import Clip, InputError, read_manifest
from hoi_data.datasets.ek100 import noun_phrase
from hoi_data.files import check_format_version, read_json
from hoi_data.tables import read_rows
from hoi_eval.choices import Question, ask, examples, predictions, require_some, top1_and_top5
from hoi_eval.embedding import Embedder
from hoi_eval.scores import Score, SuiteResult, summarise
from hoi_eval.shots import Span
from hoi_eval.suites.base import PAPER_FRAMES, Suite

TESTBED_FORMAT = 1
RECORD = "testbed.json"
VARIANTS = ("original", "hand_centric", "object_centric")
CONTROLS = {
    "background_inpainted": "original",
    "hand_centric_blurred": "hand_centric",
    "object_centric_blurred": "object_centric",
    "hand_centric_warped": "hand_centric",
    "object_centric_warped": "object_centric",
}
MADE_FROM = {"hand_centric": "original", "object_centric": "original", **CONTROLS}


class Dehoi(Suite):
    needs = "a testbed folder, as hoi build-dehoi writes it"

    def read(self) -> None:
        # A testbed may hold the world that it is built from, so its record is looked for first.
        here = (self.folder / "hand_centric.csv").exists()
        folder = self.folder if here else self.find(RECORD, "hand_centric.csv").parent
        self.record = _read_record(folder / RECORD)
        if not (folder / "hand_centric.csv").exists():
            raise self.missing()
        self.frames = self._frame_count(folder)
        built = [*VARIANTS, *(name for name in CONTROLS if (folder / f"{name}.csv").exists())]
        self.variants = {
            name: {clip.id: clip for clip in read_manifest(folder / f"{name}.csv")}
            for name in built
        }
        self.clips = list(self.variants["original"].values())
        spoken = {_spelling(clip.verb) for clip in self.clips if clip.verb}
        if not spoken:
            raise self.missing("a testbed whose clips have a verb")
        self.taxonomy = (folder / "verbs.csv").exists()
        keys = _read_classes(folder / "verbs.csv") if self.taxonomy else enumerate(sorted(spoken))
        self.keys: dict[int, str] = dict(keys)
        self._candidates = cache(self._sentences)

    def score(self, embedder: Embedder) -> SuiteResult:
        classes, skipped = self._classify()
        outcomes, unread = ask(
            embedder, {name: self._questions(name, classes) for name in VARIANTS}
        )
        skipped |= unread
        require_some(outcomes, skipped)
        shown = examples(outcomes)
        classes = {name: index for name, index in classes.items() if name not in unread}
        for control in [name for name in self.variants if name in CONTROLS]:
            answered, unread = ask(embedder, {control: self._questions(control, classes)})
            outcomes |= answered
            skipped |= {f"{control}/{name}": reason for name, reason in unread.items()}
        scores = top1_and_top5(outcomes)
        return summarise(
            scores | _drops(scores),
            count=len(classes),
            skipped=skipped,
            verbs={name: self._verb(name, index) for name, index in classes.items()},
            protocol=self._protocol(),
            examples=shown,
            predictions=predictions(outcomes, list(self.keys.values())),
            notes=self._notes(),
        )

    def _frame_count(self, folder: Path) -> int:
        """A testbed that holds only the evaluated frames cannot be sampled at another count."""
        settings = self.record.get("settings")
        built_for = settings.get("eval_frames") if isinstance(settings, dict) else None
        if built_for and self.options.frames not in (None, built_for):
            raise InputError(
                f"{folder}: holds only what an evaluation at {built_for} frames reads. "
                "Leave out --frames, or build it again without --eval-frames."
            )
        return self.options.frames or built_for or PAPER_FRAMES

    def _classify(self) -> tuple[dict[str, int], dict[str, str]]:
        """The verb class of each clip that can be scored, and why the others cannot."""
        by_key = {key: index for index, key in self.keys.items()}
        classes, skipped = {}, {}
        for name, clip in self.variants["original"].items():
            numbered = self.taxonomy and clip.verb_class is not None
            index = clip.verb_class if numbered else by_key.get(_spelling(clip.verb))
            if absent := [variant for variant in VARIANTS if name not in self.variants[variant]]:
                skipped[name] = f"{clip.origin}: is not in {absent[0]}.csv. Build it again."
            elif not clip.verb:
                skipped[name] = f"{clip.origin}: has no verb. Add one."
            elif index is None or index not in self.keys:
                skipped[name] = f"{clip.origin}: its verb is not in verbs.csv. Set its verb_class."
            else:
                classes[name] = index
        return classes, skipped

    def _verb(self, name: str, index: int) -> str:
        spoken = _spelling(self.variants["original"][name].verb)
        return spoken if self.options.verb_labels == "spoken" else self.keys[index]

    def _questions(self, variant: str, classes: dict[str, int]) -> list[Question]:
        return [
            self._question(clip, classes[name])
            for name, clip in self.variants[variant].items()
            if name in classes
        ]

    def _question(self, clip: Clip, index: int) -> Question:
        noun = self.variants["original"][clip.id].noun
        options = self._candidates(self._verb(clip.id, index), index, noun)
        return Question(clip.id, Span.of(clip, self.frames), options, list(self.keys).index(index))

    def _sentences(self, verb: str, index: int, noun: str) -> list[str]:
        """One for each class key, with `verb` in place of the key of its own class."""
        verbs = (self.keys | {index: verb}).values()
        return [self.options.sentence(each.replace("-", " "), noun_phrase(noun)) for each in verbs]

    def _protocol(self) -> dict[str, Any]:
        generated = any(clip.synthetic for clip in self.clips)
        return {
            "frames": self.frames,
            "candidates": len(self.keys),
            "verb_labels": self.options.verb_labels,
            "template": self.options.template,
            "inpainter": self.record.get("inpainter"),
            "synthetic": bool(self.record.get("synthetic")) or generated,
        }

    def _notes(self) -> list[str]:
        notes = []
        if not self.taxonomy:
            notes.append(
                f"The candidates are the testbed's {len(self.keys)} verbs, not EPIC-KITCHENS' 97 "
                "classes, so the scores are not comparable with the paper's."
            )
        if len(self.keys) == 1:
            notes.append("There is only one verb to choose from, so every model scores 100.")
        if (inpainter := self.record.get("inpainter")) not in (None, "propainter"):
            notes.append(f"The inpainter was {inpainter}; the paper's is ProPainter.")
        if dropped := self.record.get("dropped"):
            notes.append(f"Clips dropped while building: {len(dropped):,}. {RECORD} lists them.")
        return notes


def built_from_world(folder: Path) -> bool:
    """Whether `folder` is a testbed that was built from the generated world."""
    return bool(_read_record(folder / RECORD).get("synthetic"))


def _drops(scores: dict[str, Score]) -> dict[str, Score]:
    """How far each kind of clip scores below the kind that it was made from, clip by clip."""
    return {
        f"{name}_top{k}_drop": drop
        for name, source in MADE_FROM.items()
        for k in (1, 5)
        if (score := scores.get(f"{name}_top{k}"))
        and (drop := scores[f"{source}_top{k}"].minus(score))
    }


def _spelling(verb: str) -> str:
    """As EPIC-KITCHENS spells verbs, so that "Pick up" and "pick-up" are one."""
    return "-".join(normalize("NFC", verb).lower().replace("_", " ").split())


def _read_record(path: Path) -> dict[str, Any]:
    if not path.exists():  # The generated world's true variants come without one.
        return {}
    record = read_json(path)
    check_format_version(record, TESTBED_FORMAT, path)
    if record.get("complete") is False:
        raise InputError(f"{path.parent}: is unfinished. Run hoi build-dehoi again to resume it.")
    return dict(record)


def _read_classes(path: Path) -> list[tuple[int, str]]:
    classes: dict[int, str] = {}
    for row in read_rows(path, required=["id", "key"]):
        index, key = row.integer("id"), _spelling(row.text("key"))
        if index is None or not key or index in classes or key in classes.values():
            raise InputError(f"{row.where}: its id or key is empty or repeated. Correct it.")
        classes[index] = key
    return sorted(classes.items())
