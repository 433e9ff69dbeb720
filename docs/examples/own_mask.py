"""Train with your own masking strategy: hide the tubes where a hand meets the object."""

import math

import torch.nn.functional as F

from hoi_train import load_config, train


def grown(tubes):
    """bool [B, N] to the same sets, one tube wider on every side."""
    side = math.isqrt(tubes.shape[1])
    return F.max_pool2d(tubes.view(-1, 1, side, side).float(), 3, 1, 1).flatten(1).bool()


def contact_first(hand, object, noise):
    """Priorities, [B, N]. The highest are masked, and equal ones in random order."""
    return grown(hand) & grown(object)


if __name__ == "__main__":
    config = load_config("tiny", ["train.max_steps=5"])
    # One strategy, or a mix. On the command line: mask.strategy=own_mask:contact_first
    outcome = train(config, "runs/contact", mask={contact_first: 0.8, "background": 0.2})
    print(f"Reconstruction loss: {outcome.metrics['reconstruction']:.3f}")
