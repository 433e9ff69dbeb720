"""Our checkpoints: safetensors files that carry the model's spec, and `load` for every source."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from hoi_data import InputError
from hoi_data.downloads import cache_folder
from hoi_data.files import StrPath, check_format_version, parse_json
from hoi_data.history import run_texts
from hoi_encoder import WeightsError
from hoi_encoder.weights import check_shapes
from hoi_model.digests import digest
from hoi_model.model import HOIModel
from hoi_model.pretrained import NAMES, is_siglip, load_pretrained
from hoi_model.runs import default_checkpoint, logged_no_box
from hoi_model.spec import Base, ModelSpec
from hoi_model.tensors import read_metadata, read_tensors, write_tensors

FORMAT_VERSION = 2
METADATA_KEY = "hoi"


class Description(NamedTuple):
    """What a checkpoint says about its weights."""

    spec: ModelSpec
    texts: tuple[str, ...]
    knows_boxes: bool | None
    """None in format 1, which did not say."""


def load_own(source: StrPath, decoder: StrPath | None = None) -> HOIModel:
    """A model in eval mode, on the CPU, with any adapters merged.

    `source` is a run folder, a checkpoint of ours or of LaViLa's, a folder with SigLIP in it, or
    one of the names `siglip`, `lavila-base`, `lavila-large` and `helping-hands`. `decoder` is a
    Helping Hands file, or that name, to put on LaViLa's towers. A run means the checkpoint that
    validated best, or else its last.
    """
    given, source = Path(source).expanduser(), resolve(source)
    described = None if source in NAMES else describe(Path(source))
    if described is None:
        return load_pretrained(source, None if decoder is None else os.fspath(decoder)).eval()
    if decoder is not None:
        raise InputError(f"{source}: is a whole model, so it takes no decoder. Leave that out.")
    spec, own = described.spec, read_tensors(Path(source))
    state, base_knows_boxes = _load_base(spec.base, source) if spec.base else ({}, False)
    with torch.device("meta"):
        model = HOIModel(spec)
    _fill(model, state | own, source)
    model.knows_boxes = base_knows_boxes
    _recall(model, described, Path(source))
    model.origin = given
    model.texts = model.texts or run_texts(given)  # Format 1 kept none in its checkpoints.
    model.merge_adapters()
    return model.requires_grad_().eval()


def export(source: StrPath, out: StrPath, *, overwrite: bool = False) -> None:
    """Save a model as one file with merged weights, which loads without its base."""
    out = Path(out)
    if out.suffix != ".safetensors":
        raise InputError(f"{out}: an exported model is a safetensors file. Name it *.safetensors.")
    if out.exists() and not overwrite:
        raise InputError(f"{out}: already exists. Choose another name, or ask to overwrite it.")
    model = load_own(source)
    model.reconstruction, model.spec = None, replace(model.spec, reconstruction=False)
    save(model, out)


def save(model: HOIModel, path: Path) -> None:
    """Write the spec and the weights. A model with a base writes only those that train."""
    state = trainable_parameters(model) if model.spec.base else stored_state(model)
    record = {
        "format_version": FORMAT_VERSION,
        "spec": asdict(model.spec),
        "texts": model.texts,
        "knows_boxes": model.knows_boxes,
    }
    write_tensors(path, state, {METADATA_KEY: json.dumps(record)})


def restore(model: HOIModel, path: Path) -> None:
    """Put a checkpoint's weights back into the model that is being trained."""
    described = describe(path)
    base, stored_base = model.spec.base, described and described.spec.base
    if described is None or (base and base.digest) != (stored_base and stored_base.digest):
        raise InputError(f"{path}: was trained from other base weights. Restore those to resume.")
    trainable, state = trainable_parameters(model), read_tensors(path)
    _check(trainable, state, path)
    with torch.no_grad():
        for name, parameter in trainable.items():
            parameter.copy_(state[name])
    _recall(model, described, path)


def _recall(model: HOIModel, described: Description, path: Path) -> None:
    """Add what a checkpoint has learnt to what the model's base had."""
    model.texts = model.texts or described.texts
    if described.knows_boxes is None:
        model.knows_boxes |= model.decoder is not None and not logged_no_box(path)
    else:
        model.knows_boxes = described.knows_boxes


def stored_name(name: str) -> str:
    """A tensor's name in our files, free of peft's wrappers."""
    return re.sub(r"\.(base_layer|default)\.", ".", name)


def stored_state(model: HOIModel) -> dict[str, Tensor]:
    return {stored_name(name): value for name, value in model.state_dict().items()}


def trainable_parameters(model: HOIModel) -> dict[str, torch.nn.Parameter]:
    return {stored_name(name): p for name, p in model.named_parameters() if p.requires_grad}


def resolve(source: StrPath) -> str:
    """A name as it is, or the absolute path of the weights. A run means its default ones."""
    if isinstance(source, str) and source in NAMES:
        return source
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(
            f"{source}: no such model. Give a run folder, a checkpoint file, or one of "
            f"{', '.join(NAMES)}."
        )
    if path.is_dir() and not is_siglip(str(path)):
        path = default_checkpoint(path)
    return str(path.absolute())


def describe(path: Path) -> Description | None:
    """None for anything but one of our checkpoints."""
    if path.suffix.lower() != ".safetensors":
        return None
    if (text := read_metadata(path).get(METADATA_KEY)) is None:
        return None
    record = parse_json(text, path)
    check_format_version(record, FORMAT_VERSION, path)
    try:
        spec = ModelSpec.from_dict(record["spec"])
        return Description(spec, tuple(record.get("texts", ())), record.get("knows_boxes"))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: its description is damaged ({error}). Copy it again.") from None


def _load_base(base: Base, checkpoint: str) -> tuple[dict[str, Tensor], bool]:
    """Its weights, and whether it knows boxes."""

    def find(source: str) -> StrPath:
        if source in NAMES or Path(source).exists():
            return source
        if (moved := cache_folder() / Path(source).name).exists():
            return moved
        raise InputError(
            f"{checkpoint}: was trained from {source}, which is gone. Put it there or at {moved}."
        )

    model = load_own(find(base.source), find(base.decoder) if base.decoder else None)
    state = without_reconstruction(stored_state(model))
    if digest(state) != base.digest:
        raise InputError(
            f"{checkpoint}: was trained from other weights than {base.source} now holds. "
            "Restore the original ones."
        )
    return state, model.knows_boxes


def without_reconstruction(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k: v for k, v in state.items() if not k.startswith("reconstruction.")}


def _fill(model: HOIModel, state: Mapping[str, Tensor], source: str) -> None:
    _check(stored_state(model), state, source)
    model.load_state_dict({k: state[stored_name(k)] for k in model.state_dict()}, assign=True)


def _check(expected: Mapping[str, Tensor], state: Mapping[str, Tensor], source: StrPath) -> None:
    try:
        check_shapes({name: value.shape for name, value in expected.items()}, state)
    except WeightsError as error:
        raise InputError(f"{source}: does not fit its model: {error}. Copy it again.") from None
