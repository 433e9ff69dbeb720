"""The gradient of one global batch, however it is split into ranks and micro-batches.

Terms such as EgoNCE couple clips. Their gradient with respect to each video embedding is found
first, from all embeddings at once, and each micro-batch then carries its rows of that gradient
back with its own terms. Every term is already divided by a global count, so the ranks'
gradients are added, not averaged.
"""

from collections import ChainMap
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.profiler import record_function

from hoi_model.batch import Batch, Counts
from hoi_model.losses import Texts
from hoi_model.objective import Encoded, Objective
from hoi_model.terms import SCORE
from hoi_train.batches import DROPOUT, StepData
from hoi_train.ranks import Ranks
from hoi_train.schema import TrainOptions

TEXTS_PER_PASS = 64


class Gradients:
    def __init__(
        self,
        objective: Objective,
        dictionaries: tuple[Sequence[str], Sequence[str], Sequence[str]],
        options: TrainOptions,
        ranks: Ranks,
    ) -> None:
        """`dictionaries` holds the verbs, the nouns and the whole texts."""
        self.objective, self.model = objective, objective.model
        self.options, self.ranks = options, ranks
        on_gpu = ranks.device.type == "cuda"
        self.bf16 = options.precision == "bf16" or (options.precision == "auto" and on_gpu)
        self.flat = _share_one_buffer(list(objective.parameters().values()))
        self.words = [word for dictionary in dictionaries for word in dictionary]
        self.sizes = [len(dictionary) for dictionary in dictionaries]
        frozen = not any(p.requires_grad for p in self.model.text.parameters())
        self.frozen_words = self._text_features(self.words) if frozen else None
        self.word_rows = {word: row for row, word in enumerate(self.words)}

    def compute(self, data: StepData, step: int) -> dict[str, Tensor]:
        """Leave the global batch's gradient in every parameter, and return its terms."""
        self.flat.zero_()
        batch = data.batch.to(self.ranks.device)
        counts, clips_by_rank = self._count(data.batch)
        names = list(self.objective.losses)
        totals = torch.zeros(len(names), device=self.ranks.device)
        if not sum(clips_by_rank):
            return dict(zip(names, totals, strict=True))

        def descend(terms: dict[str, Tensor], beside: Tensor | int = 0) -> None:
            (self.objective.total(terms) + beside).backward()
            zero = totals.new_zeros(())
            totals.add_(torch.stack([terms.get(name, zero).detach() for name in names]))

        # The text side runs once. Cut off here, it collects gradients from every micro-batch.
        embedded = self._embed_texts(data.texts)
        text = embedded.detach().requires_grad_()
        size = self.options.micro_batch_size or max(len(batch), 1)
        parts = [slice(first, first + size) for first in range(0, len(batch), size)]

        # The last micro-batch keeps its graph, so a batch that fits is never run twice.
        with torch.no_grad():
            cached = [self._encode(batch, part, step).encoding.video for part in parts[:-1]]
        passes = [self._encode(batch, part, step) for part in parts[-1:]]
        rows = [*cached, *(last.encoding.video.detach() for last in passes)]
        video = torch.cat([text.detach()[:0], *rows]).float().requires_grad_()
        descend(self._batch_terms(video, text[: len(batch)], batch, clips_by_rank))
        assert video.grad is not None
        if not self.ranks.is_main:  # Every rank found these terms whole, and they count once.
            self.flat.zero_()
            totals.zero_()

        for part in reversed(parts):
            done = passes.pop() if passes else self._encode(batch, part, step)
            own, *dictionaries = text.split([len(batch), *self.sizes])
            texts = Texts(own[part], *dictionaries)
            terms = self.objective.clip_terms(batch[part], done, texts, counts)
            carried = (done.encoding.video.float() * video.grad[part]).sum()
            descend(terms, terms[SCORE] + carried)
        if embedded.requires_grad:
            embedded.backward(text.grad)

        self.ranks.sum_(self.flat)
        return dict(zip(names, self.ranks.sum_(totals), strict=True))

    def _count(self, batch: Batch) -> tuple[Counts, list[int]]:
        """The global batch's `counts`, and how many of its clips each rank has."""
        table = self.ranks.gather(torch.stack(batch.counts())[None], [1] * self.ranks.size)
        counts = Counts(*table.sum(dim=0).to(self.ranks.device, non_blocking=True))
        return counts, Counts(*table.T).clips.long().tolist()

    def _encode(self, batch: Batch, part: slice, step: int) -> Encoded:
        # Seeded by its place, a micro-batch drops the same units when it is run again.
        place = (self.options.seed, DROPOUT, step, self.ranks.rank, part.start)
        torch.manual_seed(int(np.random.SeedSequence(place).generate_state(1)[0]))
        with self.autocast():
            return self.objective.encode(batch[part], reconstruct=torch.is_grad_enabled())

    def _batch_terms(
        self, video: Tensor, text: Tensor, batch: Batch, clips: list[int]
    ) -> dict[str, Tensor]:
        columns = [video, text, batch.verbs.float(), batch.nouns.float()]
        everyone = self.ranks.gather(torch.cat(columns, dim=1), clips)
        return self.objective.batch_terms(*everyone.split([c.shape[1] for c in columns], dim=1))

    @record_function("text")
    def _embed_texts(self, narrations: list[str]) -> Tensor:
        """The narrations, then each dictionary: float32 [B + V + N + A, E]."""
        if self.frozen_words is None:
            features = self._text_features(narrations + self.words)
            return self.model.project_text(features)
        new = [text for text in dict.fromkeys(narrations) if text not in self.word_rows]
        rows = ChainMap({text: len(self.words) + i for i, text in enumerate(new)}, self.word_rows)
        features = torch.cat([self.frozen_words, self._text_features(new)])
        own = torch.tensor([rows[text] for text in narrations], dtype=torch.int64)
        own = features[own.to(features.device, non_blocking=True)]
        return self.model.project_text(torch.cat([own, self.frozen_words]))

    def _text_features(self, texts: list[str]) -> Tensor:
        if not texts:
            return torch.empty(0, self.model.spec.text.width, device=self.ranks.device)
        if self.model.text_cache is not None:  # Not under autocast: evaluation reads it too.
            firsts = range(0, len(texts), TEXTS_PER_PASS)
            parts = (texts[first : first + TEXTS_PER_PASS] for first in firsts)
            return torch.cat([self.model.text_features(part) for part in parts])
        with self.autocast():
            return self.model.text_features(texts).float()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.ranks.device.type, torch.bfloat16, enabled=self.bf16)


def _share_one_buffer(parameters: list[torch.nn.Parameter]) -> Tensor:
    """Make every gradient a view of one tensor, so that one call reduces, clips or clears all."""
    flat = parameters[0].new_zeros(sum(p.numel() for p in parameters))
    for p, view in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        p.grad = view.view_as(p)
    return flat
