"""Image transformers as TimeSformers. Time attention starts silent, so frames start apart."""

import json
import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from hoi_encoder.text import TextConfig, TextTower
from hoi_encoder.timesformer import TimeSformer, VideoConfig
from hoi_encoder.weights import State, WeightsError, filled, read_weights, rename, split_qkv

SIGLIP = "google/siglip-base-patch16-224"
SIGLIP_FILES = ("config.json", "model.safetensors", "spiece.model")
# A config file leaves out whatever equals these.
SIGLIP_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
    "image_size": 224,
    "patch_size": 16,
    "vocab_size": 32000,
    "max_position_embeddings": 64,
}

_SIGLIP_NAMES = {
    r"^\w+_model\.(embeddings\.|encoder\.)?": "",
    r"^layers": "blocks",
    r"^(post_layernorm|final_layer_norm)": "norm",
    r"\.layer_norm2\.": ".mlp_norm.",
    r"\.(q|k|v|out)_proj\.": r".\1.",
}
SIGLIP_VIDEO_NAMES = _SIGLIP_NAMES | {
    r"^patch_embedding": "patch_embed",
    r"^position_embedding\.weight": "space_embed",
    r"\.layer_norm1\.": ".space_norm.",
    r"\.self_attn\.": ".space.",
    r"^head\.probe": "head.latent",
    r"^head\.layernorm": "head.norm",
    r"^head\.attention\.out": "head.proj",
}
SIGLIP_TEXT_NAMES = _SIGLIP_NAMES | {
    r"^token_embedding": "token_embed",
    r"^position_embedding\.weight": "position_embed",
    r"\.layer_norm1\.": ".attention_norm.",
    r"\.self_attn\.": ".attention.",
    r"^head": "projection",
}
TIMM_NAMES = {
    r"^patch_embed\.proj": "patch_embed",
    r"^norm_pre": "pre_norm",
    r"^fc_norm": "norm",
    r"^attn_pool": "head",
    r"\.norm1\.": ".space_norm.",
    r"\.norm2\.": ".mlp_norm.",
    r"\.attn\.proj\.": ".space.out.",
    r"\.attn\.": ".space.",
}


def load_siglip(
    source: str | os.PathLike[str] = SIGLIP, *, frames: int = 4
) -> tuple[TimeSformer, TextTower]:
    """SigLIP's towers, from a Hugging Face name or a folder. A video pools to its frames' mean."""
    config_file, weights_file, tokenizer_file = (_siglip_file(source, n) for n in SIGLIP_FILES)
    state = read_weights(weights_file)
    video, text = (
        {key: value for key, value in state.items() if key.startswith(prefix)}
        for prefix in ("vision_model.", "text_model.")
    )
    try:
        config = json.loads(config_file.read_bytes())
        video_sizes, text_sizes = (
            SimpleNamespace(**SIGLIP_DEFAULTS | config[f"{tower}_config"])
            for tower in ("vision", "text")
        )
        return (
            _siglip_video(video_sizes, rename(video, SIGLIP_VIDEO_NAMES), frames),
            _siglip_text(text_sizes, rename(text, SIGLIP_TEXT_NAMES), tokenizer_file),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise WeightsError(f"{source}: is not a SigLIP model ({error}). Give one.") from None


def inflate_timm(vit: Any, *, frames: int = 4) -> TimeSformer:
    """A timm `VisionTransformer` that pools by CLS or by attention, without its classifier.

    On one frame it gives what `vit.forward_head(..., pre_logits=True)` does.
    """
    pool = {"token": "cls", "map": "attention"}.get(getattr(vit, "global_pool", ""))
    if pool is None or getattr(vit, "num_prefix_tokens", None) != (pool == "cls"):
        raise WeightsError("Only a ViT without registers that pools by CLS or attention inflates.")
    own = {k: v.clone() for k, v in vit.state_dict().items() if not k.startswith("head.")}
    state, block = split_qkv(rename(own, TIMM_NAMES)), vit.blocks[0]
    try:
        state["space_embed"] = state.pop("pos_embed")[0]
        if pool == "cls":
            state["cls"] = state.pop("cls_token")[0]
            if not vit.no_embed_class:
                state["cls"] += state["space_embed"][:1]
                state["space_embed"] = state["space_embed"][1:].clone()
        _fold_layer_scale(state)
        config = VideoConfig(
            image_size=vit.patch_embed.img_size[0],
            patch_size=vit.patch_embed.patch_size[0],
            width=vit.embed_dim,
            depth=len(vit.blocks),
            heads=block.attn.num_heads,
            mlp_width=block.mlp.fc1.out_features,
            frames=frames,
            pool=pool,
            activation=_activation_name(block.mlp.act),
            eps=block.norm1.eps,
            pre_norm_eps=getattr(vit.norm_pre, "eps", None),
            patch_bias="patch_embed.bias" in state,
        )
        return _inflate(config, state)
    except (KeyError, AttributeError, WeightsError) as error:
        raise WeightsError(f"This ViT is not a plain one, and cannot inflate ({error}).") from None


def _inflate(config: VideoConfig, state: State) -> TimeSformer:
    """Add time attention: a copy of space attention, with a zero output."""
    for key in [key for key in state if ".space" in key]:
        copy = torch.zeros_like if ".out." in key else torch.clone
        state[key.replace(".space", ".time")] = copy(state[key])
    state["time_embed"] = torch.zeros(config.frames, config.width)
    state["patch_embed.weight"] = state["patch_embed.weight"].flatten(1)
    return filled(lambda: TimeSformer(config), state)


def _siglip_file(source: str | os.PathLike[str], name: str) -> Path:
    from transformers.utils import cached_file

    try:
        return Path(cached_file(source, name) or "")
    except (OSError, ValueError):
        raise WeightsError(
            f"{source}: could not get {name}. Check the network, or give a folder that holds "
            f"{', '.join(SIGLIP_FILES)}."
        ) from None


def _siglip_sizes(config: Any) -> dict[str, Any]:
    return {
        "width": config.hidden_size,
        "depth": config.num_hidden_layers,
        "heads": config.num_attention_heads,
        "mlp_width": config.intermediate_size,
        "activation": {"gelu_pytorch_tanh": "gelu_tanh", "gelu": "gelu"}[config.hidden_act],
        "eps": config.layer_norm_eps,
    }


def _siglip_video(source: Any, state: State, frames: int) -> TimeSformer:
    for kind in ("weight", "bias"):
        packed, width = state.pop(f"head.attention.in_proj_{kind}"), source.hidden_size
        state[f"head.q.{kind}"] = packed[:width].clone()
        state[f"head.kv.{kind}"] = packed[width:].clone()
    config = VideoConfig(
        **_siglip_sizes(source),
        image_size=source.image_size,
        patch_size=source.patch_size,
        frames=frames,
        pool="attention",
        pre_norm_eps=None,
        patch_bias=True,
    )
    return _inflate(config, state)


def _siglip_text(source: Any, state: State, tokenizer: Path) -> TextTower:
    state["sentencepiece"] = torch.frombuffer(bytearray(tokenizer.read_bytes()), dtype=torch.uint8)
    config = TextConfig(
        **_siglip_sizes(source),
        family="siglip",
        embed_dim=len(state["projection.weight"]),
        vocabulary=source.vocab_size,
        context=source.max_position_embeddings,
        tokenizer_bytes=len(state["sentencepiece"]),
    )
    return filled(lambda: TextTower(config), state)


def _fold_layer_scale(state: State) -> None:
    for key in [key for key in state if key.endswith(".gamma")]:
        scale = state.pop(key)
        layer = key.replace("ls1.gamma", "space.out").replace("ls2.gamma", "mlp.fc2")
        state[f"{layer}.weight"] *= scale[:, None]
        state[f"{layer}.bias"] *= scale


def _activation_name(activation: nn.Module) -> str:
    if getattr(activation, "approximate", "") == "tanh":
        return "gelu_tanh"
    return {"GELU": "gelu", "GELUTanh": "gelu_tanh", "QuickGELU": "quick_gelu"}[
        type(activation).__name__
    ]
