"""Scoring one model on one suite."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from hoi_data import InputError
from hoi_data.files import StrPath
from hoi_data.texts import Candidate, distinct, read_texts
from hoi_data.video import check_decoder
from hoi_eval.embedding import BATCH_SIZE, Embedder
from hoi_eval.fairness import compared_with, training_of
from hoi_eval.model import VideoTextModel
from hoi_eval.planning import check_texts_are_used
from hoi_eval.scores import SuiteResult
from hoi_eval.suites import open_suite
from hoi_eval.suites.base import TEMPLATE, Options

log = logging.getLogger(__name__)


def evaluate(
    model: VideoTextModel,
    suite: str,
    data: StrPath,
    *,
    texts: StrPath | Iterable[str] | None = None,
    run: StrPath | None = None,
    frames: int | None = None,
    verb_labels: str = "spoken",
    template: str = TEMPLATE,
    unseen_ids: StrPath | None = None,
    batch_size: int = BATCH_SIZE,
    decoder: str = "pyav",
    cache: bool = True,
    shard: bool = True,
) -> SuiteResult:
    """Score `model`, on whatever device it is, and leave it as it was.

    Args:
        suite: clips, dehoi, status, droid, egomcq, ek-mir or ek-mir-unseen.
        data: The suite's main file, or a folder with its data in or under it.
        texts: For `clips`, the candidates or a file of them. By default, the manifest's texts.
        run: The run folder or checkpoint that `model` was loaded from. The result's `training`,
            `warnings` and `notes` then say what the test shares with its training data.
        frames: Frames a clip. By default the paper's count, and for `clips` the model's own.
        verb_labels: For `dehoi`, whether the right answer is the `spoken` verb or its `class` key.
        template: For `dehoi` and `droid`, the sentence that a verb and a noun go into.
        unseen_ids: For `ek-mir-unseen`, a list of narration ids to use as the split.
        batch_size: Clips in one call to the model.
        decoder: pyav or decord.
        cache: Keep embeddings on disk, if the model has a `fingerprint`.
        shard: If `torch.distributed` is initialised, share the work; every rank must then make the
            same call, and gets the same result. With False, this rank works alone.

    Raises:
        hoi_data.InputError: If the data is missing or faulty, or none of its clips can be read.
    """
    options = Options(
        frames=frames,
        verb_labels=verb_labels,
        template=template,
        unseen_ids=None if unseen_ids is None else Path(unseen_ids),
        texts=() if texts is None else _candidates(texts),
    )
    check_texts_are_used([suite], options)
    embedder = Embedder(model, batch_size=batch_size, decoder=decoder, cache=cache, shard=shard)
    opened = open_suite(suite, Path(data), options)
    if run is None:
        return opened.score(embedder)
    result = compared_with(training_of(run, model), opened.score(embedder), opened.clips)
    for warning in result.warnings:
        log.warning(warning)
    return result


def validator(
    data: StrPath, suite: str = "clips", *, decoder: str = "pyav"
) -> Callable[[VideoTextModel], dict[str, float]]:
    """A function from a model to its metrics, for `hoi_train.train(validate=...)`.

    The data is opened now, so that a fault in it shows before training starts. Weights change
    between calls and one rank may call alone, so nothing is cached or shared among ranks.
    """
    check_decoder(decoder)
    opened = open_suite(suite, Path(data), Options())
    return lambda model: (
        opened.score(Embedder(model, decoder=decoder, cache=False, shard=False)).metrics
    )


def _candidates(texts: StrPath | Iterable[str]) -> list[Candidate]:
    if isinstance(texts, str | os.PathLike):
        return read_texts(texts)
    if not (candidates := distinct(map(Candidate, texts))):
        raise InputError("There are no texts to rank. Give some, or None for the manifest's.")
    return candidates
