"""The model that `--model` names, on the device that `--device` names."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hoi_cli import workspace

if TYPE_CHECKING:
    from hoi_model import HOIModel


def source_or_newest_run(source: str | None) -> str:
    from hoi_data import InputError

    if found := source or workspace.newest_run():
        return str(found)
    raise InputError(f"There is no run in {workspace.RUNS}/. Run hoi train, or give --model.")


def load(source: str, hda_decoder: Path | None, device: str) -> "HOIModel":
    import hoi_model
    from hoi_data.devices import choose_device

    place = choose_device(device)
    return hoi_model.load(source, decoder=hda_decoder).to(place)


def load_any(source: str, hda_decoder: Path | None, device: str) -> Any:
    """As `load`, or the user's own model for `module:factory`."""
    import torch

    from hoi_data.devices import choose_device
    from hoi_data.factories import call_factory, names_factory

    if not names_factory(source):
        return load(source, hda_decoder, device)
    model = call_factory(source)
    return model.to(choose_device(device)) if isinstance(model, torch.nn.Module) else model
