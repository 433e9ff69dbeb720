"""Linear layers through oneDNN. On AMD's CPUs, torch's default library runs them at half speed."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class OneDnnLinear(nn.Module):
    """A frozen float32 `nn.Linear` on the CPU."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = (
            linear.weight.detach().to_mkldnn(),
            linear.bias.detach().to_mkldnn(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.to_mkldnn(), self.weight, self.bias).to_dense()


def use_onednn(tower: nn.Module) -> None:
    """Swap the tower's linear layers in place, where it is on a CPU that torch has oneDNN for."""
    if torch.backends.mkldnn.is_available():
        for name, layer in list(tower.named_modules()):
            if isinstance(layer, nn.Linear) and layer.weight.is_cpu:
                tower.set_submodule(name, OneDnnLinear(layer))
