"""`torch.compile` for the parts of a model that repeat, during a training step alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from hoi_model import HOIModel

GRAPHS_PER_CLASS = 32
"""A block has one with gradients and one without, again if it is the first, frozen or untimed."""
INDUCTOR = {"fallback_random": True}
"""Dropout then draws alike in a micro-batch's two passes, which are different graphs."""


class Compiled:
    """All modules of a class share their graphs, and each graph takes any number of clips.

    Outside a step the model is as it was, so validation and callbacks never wait for a compiler.
    """

    def __init__(self, model: HOIModel, backend: str | Callable[..., Any] = "inductor") -> None:
        parts = [*getattr(model.video, "blocks", [model.video]), model.reconstruction]
        parts += model.decoder.layers if model.decoder else []
        self.parts = [part for part in parts if part is not None and "forward" not in vars(part)]
        options = INDUCTOR if backend == "inductor" else None
        self._compiled = cache(
            partial(torch.compile, backend=backend, dynamic=False, options=options)
        )

    @contextmanager
    def in_force(self) -> Iterator[None]:
        for part in self.parts:
            vars(part)["forward"] = partial(self._run, part)
        try:
            with torch._dynamo.config.patch(recompile_limit=GRAPHS_PER_CLASS):
                yield
        finally:
            for part in self.parts:
                del vars(part)["forward"]

    def _run(self, part: nn.Module, *inputs: Any, **named: Any) -> Any:
        forward = type(part).forward
        tensors = [x for x in (*inputs, *named.values()) if isinstance(x, Tensor) and x.ndim]
        if not tensors or len(tensors[0]) < 2:  # A size of 1 would get graphs of its own.
            return forward(part, *inputs, **named)
        for x in tensors:
            if len(x) == len(tensors[0]) and not isinstance(x, nn.Parameter):
                torch._dynamo.maybe_mark_dynamic(x, 0)
        return self._compiled(forward)(part, *inputs, **named)
