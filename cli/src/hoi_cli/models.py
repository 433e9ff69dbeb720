"""The model that `--model` names, on the device that `--device` names."""

from pathlib import Path
from typing import TYPE_CHECKING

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
    from hoi_eval.ranks import rank_device

    place = rank_device(device)
    return hoi_model.load(source, decoder=hda_decoder).to(place)
