"""Our checkpoints: safetensors files that carry the model's spec, and `load` for every source."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from hoi_data import InputError
from hoi_data.downloads import cache_folder
from hoi_data.files import StrPath, atomic, check_format_version, parse_json
from hoi_encoder import WeightsError
from hoi_encoder.weights import check_shapes
from hoi_model.model import HOIModel, digest
from hoi_model.pretrained import NAMES, is_siglip, load_pretrained
from hoi_model.spec import Base, ModelSpec

FORMAT_VERSION = 1
METADATA_KEY = "hoi"


def load(source: StrPath, decoder: StrPath | None = None) -> HOIModel:
    """A model in eval mode, on the CPU, with any adapters merged.

    `source` is a run folder, a checkpoint of ours or of LaViLa's, a folder with SigLIP in it, or
    one of the names `siglip`, `lavila-base`, `lavila-large` and `helping-hands`. `decoder` is a
    Helping Hands file, or that name, to put on LaViLa's towers.
    """
    source = resolve(source)
    spec = None if source in NAMES else read_spec(Path(source))
    if spec is None:
        return load_pretrained(source, None if decoder is None else os.fspath(decoder)).eval()
    if decoder is not None:
        raise InputError(f"{source}: is a whole model, so it takes no decoder. Leave that out.")
    state = _base_state(spec.base, source) if spec.base else {}
    with torch.device("meta"):
        model = HOIModel(spec)
    _fill(model, state | load_file(source), source)
    model.merge_adapters()
    return model.requires_grad_().eval()


def export(source: StrPath, out: StrPath, *, overwrite: bool = False) -> None:
    """Save a model as one file with merged weights, which loads without its base."""
    out = Path(out)
    if out.suffix != ".safetensors":
        raise InputError(f"{out}: an exported model is a safetensors file. Name it *.safetensors.")
    if out.exists() and not overwrite:
        raise InputError(f"{out}: already exists. Choose another name, or ask to overwrite it.")
    model = load(source)
    model.reconstruction, model.spec = None, replace(model.spec, reconstruction=False)
    save(model, out)


def save(model: HOIModel, path: Path) -> None:
    """Write the spec and the weights. A model with a base writes only those that train."""
    state = trainable_parameters(model) if model.spec.base else stored_state(model)
    record = {"format_version": FORMAT_VERSION, "spec": asdict(model.spec)}
    write_tensors(path, state, {METADATA_KEY: json.dumps(record)})


def restore(model: HOIModel, path: Path) -> None:
    """Put a checkpoint's weights back into the model that is being trained."""
    spec = read_spec(path)
    base, stored_base = model.spec.base, spec and spec.base
    if spec is None or (base and base.digest) != (stored_base and stored_base.digest):
        raise InputError(f"{path}: was trained from other base weights. Restore those to resume.")
    trainable, state = trainable_parameters(model), load_file(path)
    _check(trainable, state, path)
    with torch.no_grad():
        for name, parameter in trainable.items():
            parameter.copy_(state[name])


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    with atomic(path) as partial:
        # safetensors makes files that only their owner can read, so keep the usual mode.
        partial.touch()
        mode = partial.stat().st_mode
        try:
            save_file({k: v.detach().contiguous() for k, v in tensors.items()}, partial, metadata)
        except SafetensorError as error:
            raise OSError(f"{path}: could not be written ({error}). Free some space.") from None
        partial.chmod(mode)


def stored_name(name: str) -> str:
    """A tensor's name in our files, free of peft's wrappers."""
    return re.sub(r"\.(base_layer|default)\.", ".", name)


def stored_state(model: HOIModel) -> dict[str, Tensor]:
    return {stored_name(name): value for name, value in model.state_dict().items()}


def trainable_parameters(model: HOIModel) -> dict[str, torch.nn.Parameter]:
    return {stored_name(name): p for name, p in model.named_parameters() if p.requires_grad}


def checkpoints(run: Path) -> dict[int, Path]:
    """A run's checkpoints by step, oldest first."""
    files = (run / "checkpoints").glob("step-*.safetensors")
    steps = {int(file.stem[5:]): file for file in files if file.stem[5:].isdecimal()}
    return dict(sorted(steps.items()))


def resolve(source: StrPath) -> str:
    """A name as it is, or the absolute path of the weights. A run means its last checkpoint."""
    if isinstance(source, str) and source in NAMES:
        return source
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(
            f"{source}: no such model. Give a run folder, a checkpoint file, or one of "
            f"{', '.join(NAMES)}."
        )
    if path.is_dir() and not is_siglip(str(path)):
        if not (found := checkpoints(path)):
            raise InputError(f"{source}: has no checkpoint. Give a run that has saved one.")
        path = found[max(found)]
    return str(path.absolute())


def read_spec(path: Path) -> ModelSpec | None:
    """The spec in one of our checkpoints; None for anything else."""
    if path.suffix.lower() != ".safetensors":
        return None
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
    except SafetensorError:
        raise InputError(f"{path}: is truncated or damaged. Copy it again.") from None
    if text is None:
        return None
    record = parse_json(text, path)
    check_format_version(record, FORMAT_VERSION, path)
    try:
        return ModelSpec.from_dict(record["spec"])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: its description is damaged ({error}). Copy it again.") from None


def _base_state(base: Base, checkpoint: str) -> dict[str, Tensor]:
    def find(source: str) -> StrPath:
        if source in NAMES or Path(source).exists():
            return source
        if (moved := cache_folder() / Path(source).name).exists():
            return moved
        raise InputError(
            f"{checkpoint}: was trained from {source}, which is gone. Put it there or at {moved}."
        )

    state = stored_state(load(find(base.source), find(base.decoder) if base.decoder else None))
    state = without_reconstruction(state)
    if digest(state) != base.digest:
        raise InputError(
            f"{checkpoint}: was trained from other weights than {base.source} now holds. "
            "Restore the original ones."
        )
    return state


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
