"""LaViLa's released dual encoders. Every size is read from the shapes in the file."""

import math
import os
import re
from collections.abc import Mapping

from torch import Tensor

from hoi_encoder.text import TextConfig, TextTower
from hoi_encoder.timesformer import TimeSformer, VideoConfig
from hoi_encoder.tower import Preprocessing
from hoi_encoder.weights import (
    State,
    WeightsError,
    count_layers,
    filled,
    read_weights,
    rename,
    split_qkv,
)

HEAD_SIZE = 64
MEAN = (108.3272985, 116.7460125, 104.09373615)  # Not CLIP's red, but what the weights saw.
STD = (68.5005327, 66.6321579, 70.32316305)

KINDS_THAT_LOAD = (
    "a hoi run or export, a LaViLa TSF-B or TSF-L dual encoder, or a transformers folder"
)
# A tensor name that gives each kind of file away. The first that fits counts.
OTHER_MODELS = {
    r"(^|\.)visual\.transformer\.resblocks\..*\.Wqkv\.": "is an AVION checkpoint",
    r"^textual\.(transformer\.resblocks|token_embedding)": "is an AVION checkpoint",
    r"^textual\.(embeddings|transformer\.layer)\.": "has a DistilBERT text tower",
    r"^fc_cls\.": "is a fine-tuned classifier",
    r"\.alpha_timeattn$": "gates its time attention",
    r"^query_embed\.": "is a Helping Hands decoder, which goes on top of a model",
    r"^img_queries$|^text_decoder\..*crossattention": "is LaViLa's narrator",
    r"^video_model\..*\.timeattn\.": "is an EgoVLP checkpoint",
    r"^visual\.(conv1|trunk)\.": "is a CLIP model without time attention",
    r"^vision_model\.(embeddings|encoder)\.": "holds a transformers model's weights alone",
    r"^video\.(.*\.)?(space_embed|time_embed)$": (
        "is a plain state_dict of a hoi model, which lacks the sizes and tokenizer that "
        "`hoi export` saves with it"
    ),
}
LAVILA = r"^visual\.(blocks\.\d+\.timeattn\.|temporal_embed$)"
VIDEO_NAMES = {
    r"^visual\.": "",
    r"^patch_embed\.proj": "patch_embed",
    r"^ln_pre": "pre_norm",
    r"\.norm3\.": ".time_norm.",
    r"\.norm1\.": ".space_norm.",
    r"\.norm2\.": ".mlp_norm.",
    r"\.timeattn\.": ".time.",
    r"\.attn\.": ".space.",
    r"\.proj\.": ".out.",
}
TEXT_NAMES = {
    r"^transformer\.resblocks": "blocks",
    r"^token_embedding": "token_embed",
    r"^positional_embedding": "position_embed",
    r"^ln_final": "norm",
    r"\.ln_1\.": ".attention_norm.",
    r"\.ln_2\.": ".mlp_norm.",
    r"\.attn\.in_proj_": ".attention.qkv.",
    r"\.attn\.out_proj": ".attention.out",
    r"\.c_fc\.": ".fc1.",
    r"\.c_proj\.": ".fc2.",
}


def load_lavila(path: str | os.PathLike[str]) -> tuple[TimeSformer, TextTower]:
    """The two towers in a LaViLa checkpoint (`.pth` or `.safetensors`)."""
    state = read_weights(path)
    if description := _other_kind(state):
        raise WeightsError(f"{path}: {description}. Give {KINDS_THAT_LOAD}.")
    advice = "Give a LaViLa TSF-B or TSF-L dual encoder."
    try:
        return lavila_towers(state)
    except KeyError as error:
        raise WeightsError(f"{path}: has no tensor {error}. {advice}") from None
    except (ValueError, IndexError, RuntimeError, ZeroDivisionError) as error:
        raise WeightsError(f"{path}: {error}. {advice}") from None


def _other_kind(state: State) -> str | None:
    """What a file is, unless it is LaViLa's dual encoder or a damaged copy of it."""
    names = "\n".join(state)
    for pattern, description in OTHER_MODELS.items():
        if re.search(pattern, names, re.MULTILINE):
            return description
    if re.search(LAVILA, names, re.MULTILINE):
        return None
    some = ", ".join(list(state)[:2])
    return f"is a plain state_dict ({some}, ...) of none of the kinds that load"


def lavila_towers(state: Mapping[str, Tensor]) -> tuple[TimeSformer, TextTower]:
    video = {k: v for k, v in state.items() if k.startswith("visual.") or k == "image_projection"}
    text = {k: v for k, v in state.items() if k not in video and k != "logit_scale"}
    return _video_tower(split_qkv(rename(video, VIDEO_NAMES))), _text_tower(text)


def _video_tower(state: State) -> TimeSformer:
    width, _, patch_size, _ = state["patch_embed.weight"].shape
    space = state.pop("pos_embed")[0].float()
    state |= {
        "cls": state.pop("cls_token")[0] + space[:1],
        "space_embed": space[1:].clone(),
        "time_embed": state.pop("temporal_embed")[0],
        "patch_embed.weight": state["patch_embed.weight"].flatten(1),
        "projection.weight": state.pop("image_projection").T,
    }
    config = VideoConfig(
        image_size=math.isqrt(len(space) - 1) * patch_size,
        patch_size=patch_size,
        width=width,
        depth=count_layers(state, "blocks"),
        heads=width // HEAD_SIZE,
        mlp_width=len(state["blocks.0.mlp.fc1.weight"]),
        frames=len(state["time_embed"]),
        embed_dim=len(state["projection.weight"]),
    )
    tower = filled(lambda: TimeSformer(config), state)
    tower.preprocessing = Preprocessing(resize="crop", mean=MEAN, std=STD)
    return tower


def _text_tower(state: State) -> TextTower:
    state = split_qkv(rename(state, TEXT_NAMES))
    state["projection.weight"] = state.pop("text_projection").T
    vocabulary, width = state["token_embed.weight"].shape
    config = TextConfig(
        width=width,
        depth=count_layers(state, "blocks"),
        heads=width // HEAD_SIZE,
        mlp_width=len(state["blocks.0.mlp.fc1.weight"]),
        embed_dim=len(state["projection.weight"]),
        vocabulary=vocabulary,
        context=len(state["position_embed"]),
    )
    return filled(lambda: TextTower(config), state)
