"""Train the method on your own video tower: here, joint attention over the visible tubes."""

import torch
from torch import nn

import hoi_model
from hoi_encoder import TowerConfig, VideoTower, select_tubes
from hoi_train import load_config, train


class JointTower(VideoTower):
    def __init__(self, config: TowerConfig):
        super().__init__(config)
        size = (config.tubelet, config.patch_size, config.patch_size)
        self.patches = nn.Conv3d(3, config.width, kernel_size=size, stride=size)
        self.places = nn.Parameter(0.1 * torch.randn(config.tubes, config.width))
        self.block = nn.TransformerEncoderLayer(config.width, 4, 128, batch_first=True)

    def forward(self, pixels, visible=None):
        """[B, T, 3, H, W] pixels and [B, n] visible tubes to [B, T / 2, n, width] tokens."""
        tokens = self.patches(pixels.transpose(1, 2)).flatten(3).permute(0, 2, 3, 1)
        tokens = select_tubes(tokens + self.places, visible)
        return self.block(tokens.flatten(1, 2)).view(tokens.shape)


def tower():
    return JointTower(TowerConfig(image_size=48, patch_size=8, tubelet=2, width=64))


if __name__ == "__main__":
    # On the command line: model.tower=own_tower:tower
    config = load_config("tiny", ["train.max_steps=5"])
    train(config, "runs/joint", model=hoi_model.build(config.model, tower()))
    print("The run loads with a", type(hoi_model.load("runs/joint").video).__name__)
