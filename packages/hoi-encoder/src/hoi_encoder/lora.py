"""Low-rank adapters, through peft."""

from collections.abc import Sequence

from torch import nn

from hoi_encoder.timesformer import TimeSformer


def add_lora(
    encoder: TimeSformer,
    *,
    rank: int = 8,
    alpha: float = 4,
    attentions: Sequence[str] = ("time", "space"),
    first_block: int = 0,
) -> None:
    """Freeze `encoder`, and give q, k, v and the output of these attentions an adapter each.

    The blocks below `first_block` get none.
    """
    from peft import LoraConfig, inject_adapter_in_model  # Takes seconds to import.

    if not attentions or set(attentions) - {"time", "space"}:
        raise ValueError(f"attentions must list time, space or both, not {attentions!r}.")
    blocks = "|".join(map(str, range(first_block, len(encoder.blocks))))
    targets = rf"blocks\.({blocks})\.({'|'.join(attentions)})\.(q|k|v|out)"
    config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=targets)  # type: ignore[arg-type]
    inject_adapter_in_model(config, encoder)
    encoder.lean = True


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
