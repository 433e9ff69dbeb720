"""What `MODEL` means, in every command and library."""

from typing import Any

import torch

from hoi_data.devices import choose_device
from hoi_data.factories import call_factory, names_factory
from hoi_data.files import StrPath
from hoi_model.checkpoint import load_own
from hoi_model.model import HOIModel


def load(source: StrPath, decoder: StrPath | None = None, *, device: str = "cpu") -> HOIModel | Any:
    place = choose_device(device)
    model = call_factory(str(source)) if names_factory(str(source)) else load_own(source, decoder)
    return model.to(place) if isinstance(model, torch.nn.Module) else model
