"""Low-rank adapters, through peft."""

import re
from collections.abc import Sequence

from torch import nn

from hoi_encoder.timesformer import TimeSformer
from hoi_encoder.tower import VideoTower


def add_lora(
    encoder: VideoTower,
    *,
    rank: int = 8,
    alpha: float = 4,
    attentions: Sequence[str] = ("time", "space"),
    first_block: int = 0,
) -> None:
    """Freeze `encoder`, and give each layer that its `adapters` name an adapter.

    The blocks below `first_block` get none, nor does a TimeSformer outside these `attentions`.
    """
    from peft import LoraConfig, inject_adapter_in_model  # Takes seconds to import.

    if not attentions or set(attentions) - {"time", "space"}:
        raise ValueError(f"attentions must list time, space or both, not {attentions!r}.")
    frozen = encoder.lower_parameters(first_block) if first_block else {}
    layers = [
        name
        for name, _ in encoder.named_modules()
        if encoder.adapters and re.fullmatch(encoder.adapters, name)
        if f"{name}.weight" not in frozen
    ]
    if isinstance(encoder, TimeSformer):
        layers = [name for name in layers if name.split(".")[2] in attentions]
        encoder.lean = True
    if not layers:
        raise ValueError(f"{type(encoder).__name__}.adapters names no layer that can train.")
    targets = "|".join(map(re.escape, layers))
    config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=targets)  # type: ignore[arg-type]
    inject_adapter_in_model(config, encoder)


def merge_lora(module: nn.Module) -> None:
    """Fold every adapter under `module` into its layer, leaving plain `Linear` layers."""
    from peft.tuners.lora import Linear

    for parent in list(module.modules()):
        vars(parent).pop("peft_config", None)
        if isinstance(parent, TimeSformer):
            parent.lean = False
        for name, child in list(parent.named_children()):
            if isinstance(child, Linear):
                child.merge()
                setattr(parent, name, child.get_base_layer())
