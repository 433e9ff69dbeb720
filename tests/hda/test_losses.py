"""The losses against those of Helping Hands and EgoVLP."""

from functools import partial

import pytest
import torch
from safetensors.torch import load_file

import hoi_hda as hda
from hoi_hda.boxes import is_present, overlaps, to_corners

close = partial(torch.testing.assert_close, atol=1e-5, rtol=0)


@pytest.fixture(scope="module")
def g(golden):
    return load_file(golden / "model/losses.safetensors")


def test_egonce(g):
    positives = hda.egonce_positives(g["egonce.verbs"], g["egonce.nouns"])
    assert torch.equal(positives, g["egonce.positives"].bool())
    loss = partial(hda.egonce_loss, g["egonce.video"], g["egonce.text"], positives)
    close(loss(temperature=0.05), g["egonce.loss_egovlp_t005"].squeeze())
    close(loss(), g["egonce.loss_egovlp_t007"].squeeze())
    close(loss(mean_of_logs=True), g["egonce.loss_hh_t007"].squeeze())


@pytest.mark.parametrize(
    ("kind", "queries", "slots"),
    [("hand", slice(0, 2), slice(0, 2)), ("object", slice(2, 12), slice(2, 4))],
)
def test_boxes(g, kind, queries, slots):
    predicted = g["box.pred"][:, queries]
    targets = (g["box.target_xyxy"][:, slots] / 224).clamp(0, 1)
    [matched] = hda.assign(hda.box_cost(predicted, targets))
    present = is_present(targets)
    found = (matched + queries.start).where(present, -1)
    assert torch.equal(found, g["box.matched_query"][:, slots].long())
    l1, giou, _ = (term / present.sum() for term in hda.box_loss(predicted, targets, matched))
    close(l1, g[f"box.{kind}_l1"].squeeze())
    close(giou, g[f"box.{kind}_giou"].squeeze())
    close(3.75 * l1 + 1.5 * giou, g[f"box.{kind}_loss"].squeeze())


def test_pairwise_giou(g):
    predicted, targets = to_corners(g["box.pred"][0]), (g["box.target_xyxy"][0] / 224).clamp(0, 1)
    close(overlaps(predicted[:, None], targets)[1], g["box.giou_frame0"])


@pytest.mark.parametrize(("name", "threshold"), [("loss", 0.6), ("loss_no_synonym_mask", None)])
def test_nouns(g, name, threshold):
    queries, dictionary, ids = g["noun.query_embeds"], g["noun.dictionary"], g["noun.ids"].long()
    ids = ids.where(ids > 0, -1)
    [matched] = hda.assign(hda.noun_cost(queries, dictionary, ids))
    loss = hda.noun_loss(queries, dictionary, ids, matched, synonym_threshold=threshold)
    close(loss / (ids >= 0).sum(), g[f"noun.{name}"].squeeze())


def test_verbs_follow_equation_7():
    torch.manual_seed(0)
    queries, dictionary = torch.randn(3, 2, 8), torch.randn(5, 8)
    verbs = [[1, 3], [], [0]]
    expected = 0
    for clip, own in zip(queries, verbs, strict=True):
        for query in clip if own else []:
            weights = (torch.cosine_similarity(query, dictionary) / 0.07).exp()
            expected -= (weights[own].sum() / weights.sum()).log() / 2
    hot = torch.tensor([[verb in own for verb in range(5)] for own in verbs])
    close(hda.verb_loss(queries, dictionary, hot), expected)


def test_nothing_to_match_costs_nothing():
    boxes, queries = torch.rand(2, 3, 4).requires_grad_(), torch.randn(2, 3, 8).requires_grad_()
    absent, no_nouns, dictionary = torch.zeros(2, 2, 4), torch.full((2, 2), -1), torch.randn(5, 8)
    by_box, by_noun = hda.assign(
        hda.box_cost(boxes, absent), hda.noun_cost(queries, dictionary, no_nouns)
    )
    loss = sum(hda.box_loss(boxes, absent, by_box))
    loss = loss + hda.noun_loss(queries, dictionary, no_nouns, by_noun)
    loss.backward()
    assert loss == 0 and not boxes.grad.any() and not queries.grad.any()
