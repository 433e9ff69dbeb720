"""Which texts `hoi predict` ranks."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hoi_data import Clip, InputError
from hoi_data.files import read_json
from hoi_data.history import MAX_RANKED_TEXTS, RUN_RECORD, find_run, run_texts
from hoi_data.texts import read_texts


class Ranked(NamedTuple):
    texts: list[str]
    origin: str


def given_texts(
    texts: list[str] | None,
    file: Path | None,
    noun: str | None,
    verbs: list[str] | None,
    run: Path | None,
) -> Ranked | None:
    """The texts in the file and those named; or each verb with the noun."""
    if (texts or file) and (noun or verbs):
        raise InputError("Give either --text and --texts, or --noun and --verb.")
    if noun and not verbs:
        folder = run and find_run(run)
        if not (verbs := folder and read_json(folder / RUN_RECORD).get("verbs")):
            raise InputError(
                f"{run or 'The model'} has no verbs of its own. Name each with --verb."
            )
    if verbs:
        texts = [f"{verb} {noun or ''}" for verb in verbs]
    listed = [candidate.text for candidate in read_texts(file)] if file else []
    return _ranked([*listed, *(texts or ())], str(file or "the options"))


def default_texts(clips: Sequence[Clip], run: Path | None, model: object) -> Ranked | None:
    """The clips' own texts, if there are several to choose among; otherwise the model's."""
    own = _ranked((clip.text for clip in clips), "the manifest")
    if own and len(own.texts) > 1:
        return own
    learnt = (run_texts(run) if run else ()) or getattr(model, "texts", ())
    origin = f"{'the commonest in ' * (len(learnt) == MAX_RANKED_TEXTS)}the model's training data"
    if own:
        return _ranked([*own.texts, *learnt], f"the manifest and {origin}") if learnt else own
    return _ranked(learnt, origin)


def _ranked(texts: Iterable[str], origin: str) -> Ranked | None:
    distinct = list(dict.fromkeys(filter(None, map(str.strip, texts))))
    return Ranked(distinct, origin) if distinct else None
