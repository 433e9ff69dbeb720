"""AdamW, its schedule, and its state as named tensors."""

import math
from typing import Any

import torch
from torch import Tensor

from hoi_train.schema import TrainOptions


class Optimiser:
    def __init__(
        self, parameters: dict[str, torch.nn.Parameter], options: TrainOptions, total_steps: int
    ) -> None:
        self.parameters, self.options, self.total_steps = parameters, options, total_steps
        biases = [p for name, p in parameters.items() if name.endswith(".bias")]
        others = [p for name, p in parameters.items() if not name.endswith(".bias")]
        groups: list[dict[str, Any]] = [{"params": others}, {"params": biases, "weight_decay": 0.0}]
        self.adamw = torch.optim.AdamW(groups, weight_decay=options.weight_decay, fused=True)

    def learning_rate(self, step: int) -> float:
        options = self.options
        if step <= options.warmup_steps:
            return options.learning_rate * step / options.warmup_steps
        if options.schedule == "constant":
            return options.learning_rate
        done = (step - options.warmup_steps - 1) / (self.total_steps - options.warmup_steps)
        return options.learning_rate * (1 + math.cos(math.pi * done)) / 2

    def step(self, step: int) -> None:
        for group in self.adamw.param_groups:
            group["lr"] = self.learning_rate(step)
        self.adamw.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for name, parameter in self.parameters.items()
            for key, value in self.adamw.state[parameter].items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up what `state` holds for these parameters."""
        for path, value in state.items():
            name, _, key = path.rpartition("/")
            if (parameter := self.parameters.get(name)) is not None:
                self.adamw.state[parameter][key] = value.to(parameter.device, copy=True)
