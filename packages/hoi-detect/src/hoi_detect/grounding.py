"""Grounding DINO and its kin, which read all the prompts as one caption."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hoi_detect.prompts import concepts
from hoi_detect.proposals import Proposals, corners

LOGIT_OFFSET = math.log(0.1 / 0.9) - math.log(0.25 / 0.75)
"""Moves this family's usual threshold, 0.25, onto OWL's 0.1, for which the weights were fitted."""
MAX_PHRASE_TOKENS = 16


class Grounding:
    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model, processor

    def propose(self, frames: Tensor, nouns: Sequence[str]) -> list[Proposals]:
        tokenizer, images = self.processor.tokenizer, self.processor.image_processor
        captions, spans = zip(*map(self._caption, nouns), strict=True)
        text = tokenizer.pad({"input_ids": list(captions)}, return_tensors="pt")
        pixels = images(list(frames.permute(0, 3, 1, 2)), return_tensors="pt")
        output = self.model(**{k: v.to(self.model.device) for k, v in {**text, **pixels}.items()})
        boxes = corners(output.pred_boxes.float()).cpu()
        embeds = output.last_hidden_state.float().cpu()
        embeds = F.normalize(embeds - embeds.mean(1, keepdim=True), dim=-1)
        logits = [
            torch.stack([tokens[:, span].amax(1) for span in phrases], dim=1) + LOGIT_OFFSET
            for tokens, phrases in zip(output.logits.float().cpu(), spans, strict=True)
        ]
        return [Proposals(*frame) for frame in zip(boxes, logits, embeds, strict=True)]

    def _caption(self, noun: str) -> tuple[list[int], list[slice]]:
        """The tokens of "a hand. an arm. ...", and which of them are each concept's."""
        tokenizer = self.processor.tokenizer
        wordings = [re.sub(r"[.?]", " ", phrases[0]) for phrases in concepts(noun)]
        stop, *phrases = tokenizer([".", *wordings], add_special_tokens=False).input_ids
        phrases = [phrase[:MAX_PHRASE_TOKENS] + stop for phrase in phrases]
        starts = accumulate(map(len, phrases), initial=1)
        tokens = [token for phrase in phrases for token in phrase]
        return (
            [tokenizer.cls_token_id, *tokens, tokenizer.sep_token_id],
            [slice(at, at + len(phrase) - 1) for at, phrase in zip(starts, phrases, strict=False)],
        )
