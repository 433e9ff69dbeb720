"""Frozen layers with adapters, in half the memory and few passes over it.

A block is a chain of `layer(cheap(x))`, where `cheap` is a norm, an attention or an activation.
Autograd would keep `x`, what `cheap` makes of it, and a copy for each adapter. Here only `x` is
kept, and `cheap` runs again in the backward pass. Adapters are added to their weights, which are
small, instead of to the activations, which are large.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ADAPTER = "default"  # peft's name for it


def is_frozen(*modules: nn.Module) -> bool:
    """Whether at most their adapters train, and those are in plain use."""
    parts = [part for module in modules for part in module.modules()]
    if any(getattr(p, "merged", False) or getattr(p, "disable_adapters", False) for p in parts):
        return False
    parameters = (item for module in modules for item in module.named_parameters())
    return all("lora_" in name or not parameter.requires_grad for name, parameter in parameters)


def lean_linear(
    x: Tensor, cheap: Callable[[Tensor], Tensor], layers: Sequence[Any], bias_gain: float = 1.0
) -> Tensor:
    """Frozen `layers` applied to `cheap(x)`, side by side: [..., C] to [..., sum of outputs]."""
    device = x.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
    bias = bias_gain * torch.cat([layer.bias for layer in layers])
    down = up = None
    if hasattr(layers[0], "lora_A"):
        down = torch.stack([layer.lora_A[ADAPTER].weight for layer in layers])
        up = torch.stack(
            [layer.lora_B[ADAPTER].weight * layer.scaling[ADAPTER] for layer in layers]
        )
    return _LeanLinear.apply(x, down, up, bias, cheap, dtype, *(layer.weight for layer in layers))


class _LeanLinear(torch.autograd.Function):
    """y = cheap(x) (W + up down)' + b for n layers: `down` is [n, r, C] and `up` is [n, D, r]."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        down: Tensor | None,
        up: Tensor | None,
        bias: Tensor,
        cheap: Callable[[Tensor], Tensor],
        dtype: torch.dtype,
        *weights: Tensor,
    ) -> Tensor:
        ctx.save_for_backward(x, down, up, *weights)
        ctx.cheap = cheap
        with torch.autocast(x.device.type, enabled=False):
            return F.linear(cheap(x).to(dtype), _merged(weights, down, up, dtype), bias.to(dtype))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, down, up, *weights = ctx.saved_tensors
        d_down = d_up = None
        with torch.autocast(x.device.type, enabled=False):
            dh = dy @ _merged(weights, down, up, dy.dtype) if ctx.needs_input_grad[0] else None
            if ctx.cheap is F.silu and down is None:
                # The widest tensors of a block: nothing needs its activation again, or a new one.
                dx = torch.ops.aten.silu_backward.grad_input(dh, x, grad_input=dh)
            else:
                h, carry_back = torch.func.vjp(ctx.cheap, x)[:2]
                dx = None if dh is None else carry_back(dh.to(h.dtype))[0]
                if down is not None:
                    d_down, d_up = _adapter_gradients(h.to(dy.dtype), dy, down, up)
        return dx, d_down, d_up, None, None, None, *[None] * len(weights)


def _merged(
    weights: Sequence[Tensor], down: Tensor | None, up: Tensor | None, dtype: torch.dtype
) -> Tensor:
    """Summed in float32, so that an update smaller than bf16's step still tips the rounding."""
    if down is None or up is None:
        return (torch.cat(list(weights)) if len(weights) > 1 else weights[0]).to(dtype)
    return torch.stack(list(weights)).baddbmm_(up, down).flatten(0, 1).to(dtype)


def _adapter_gradients(h: Tensor, dy: Tensor, down: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    """Through the low rank, without ever forming a weight's whole gradient."""
    h, count = h.flatten(0, -2), len(down)
    each = dy.reshape(len(h), count, -1).transpose(0, 1)
    lowered = (down.to(h.dtype).flatten(0, 1) @ h.T).unflatten(0, (count, -1))
    returned = up.to(h.dtype).mT @ each.mT
    return (returned.flatten(0, 1) @ h).view_as(down).to(down), (lowered @ each).mT.to(up)
