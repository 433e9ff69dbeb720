"""Helping Hands' released decoder. Every size is read from the shapes."""

import re
import warnings
from collections.abc import Mapping

import torch
from torch import Tensor

from hoi_hda.decoder import DecoderConfig, HDADecoder

HEAD_SIZE = 64
HAND_QUERIES = 2
UNUSED = ("class_embed.", "vid_proj.")

# From our names to upstream's, applied in turn.
UPSTREAM_NAMES = {
    r"^queries": "query_embed.weight",
    r"^input\.": "proj.",
    r"^input_norm": "transformer.pre_norm",
    r"^space_embed": "pos_embed",
    r"^time_embed": "temporal_embed",
    r"^(layers|norm)": r"transformer.decoder.\1",
    r"^semantic_head": "obj_proj",
    r"^frame_embed": "frame_index.weight",
    r"^frame_projection": "frame_proj",
    r"^box_head\.0": "bbox_embed.layers.0",
    r"^box_head\.2": "bbox_embed.layers.1",
    r"^box_head\.4": "bbox_embed.layers.2",
    r"^text_projection": "txt_proj",
    r"self_norm": "norm1",
    r"cross_norm": "norm2",
    r"mlp_norm": "norm3",
    r"self_attention": "self_attn",
    r"cross_attention": "multihead_attn",
    r"\.fc(\d)": r".linear\1",
    r"\.out\.": ".out_proj.",
    r"\.[qkv]\.": ".in_proj_",
}


def load_helping_hands(state: Mapping[str, Tensor], *, dropout: float = 0.1) -> HDADecoder:
    """The decoder in a Helping Hands `state_dict`. Raises `ValueError` unless it is complete."""
    try:
        with torch.device("meta"):
            decoder = HDADecoder(_config(state, dropout))
        shapes = {name: value.shape for name, value in decoder.state_dict().items()}
        ours = {name: _tensor(state, name) for name in shapes}
    except KeyError as error:
        raise ValueError(f"it has no tensor {error}") from None
    for name, shape in shapes.items():
        if ours[name].shape != shape:
            raise ValueError(f"its {_upstream_name(name)} does not fit its other tensors")
    used = set(map(_upstream_name, shapes))
    if extra := [key for key in state if key not in used and not key.startswith(UNUSED)]:
        warnings.warn(f"Unknown decoder tensors are ignored: {', '.join(extra)}", stacklevel=2)
    decoder.load_state_dict(ours, assign=True)
    return decoder.eval()


def _config(state: Mapping[str, Tensor], dropout: float) -> DecoderConfig:
    queries, width = state["query_embed.weight"].shape
    embed_dim, text_width = state["txt_proj.1.weight"].shape
    layers = {key.split(".")[3] for key in state if key.startswith("transformer.decoder.layers.")}
    return DecoderConfig(
        token_width=state["proj.weight"].shape[-1],
        tubes=state["pos_embed"].shape[1] - 1,
        embed_dim=embed_dim,
        text_width=text_width,
        frames=state["temporal_embed"].shape[1],
        width=width,
        depth=len(layers),
        heads=max(width // HEAD_SIZE, 1),
        mlp_width=len(state["transformer.decoder.layers.0.linear1.weight"]),
        hand_queries=HAND_QUERIES,
        object_queries=queries - HAND_QUERIES - 1,
        dropout=dropout,
    )


def _upstream_name(name: str) -> str:
    for pattern, replacement in UPSTREAM_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _tensor(state: Mapping[str, Tensor], name: str) -> Tensor:
    tensor = state[_upstream_name(name)]
    if packed := re.search(r"\.([qkv])\.", name):
        tensor = tensor.chunk(3)["qkv".index(packed[1])]
    elif name == "space_embed":
        tensor = tensor[0, 1:]  # Row 0 would be CLS's, which the decoder never sees.
    elif name == "time_embed":
        tensor = tensor[0]
    return tensor.to(torch.float32, copy=True)
