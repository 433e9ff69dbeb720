"""Train with two more loss terms. Both are logged, and exact in micro-batches and on ranks."""

import torch
import torch.nn.functional as F

from hoi_model import ForwardPass, Loss, WholeBatch
from hoi_train import load_config, train


def agreement(step: ForwardPass):
    """[B]: the hands and the objects of a clip should tell the same story."""
    return 1 - F.cosine_similarity(step.hand_queries.mean(1), step.object_queries.mean(1))


class SigmoidLoss(torch.nn.Module):
    """One number, from every pair of a clip and a text. Its parameter trains too."""

    def __init__(self):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.tensor(-3.0))

    def forward(self, batch: WholeBatch):
        logits = 10 * F.normalize(batch.video) @ F.normalize(batch.text).T + self.bias
        pairs = torch.eye(len(logits), device=logits.device)
        return F.binary_cross_entropy_with_logits(logits, pairs)


if __name__ == "__main__":
    # On the command line: loss.extra.agreement.function=own_loss:agreement
    losses = {"agreement": Loss(agreement, 0.1), "sigmoid": Loss(SigmoidLoss(), whole_batch=True)}
    outcome = train(load_config("tiny", ["train.max_steps=5"]), "runs/losses", losses=losses)
    print({name: round(outcome.metrics[name], 3) for name in losses})
