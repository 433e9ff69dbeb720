"""Sparse attention: only tiles that meet a hole look beyond themselves."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dehoi_build.inpainting.propainter.tiles import Tiles, pad_to_tiles
from dehoi_build.inpainting.propainter.tokens import WIDTH

HEADS = 4
POOL = 4

Frames = slice | list[int]


class Attention(nn.Module):
    """Hot tiles take their keys from every second frame, starting at `parity`."""

    def __init__(self, parity: int) -> None:
        super().__init__()
        self.parity = parity
        self.query = nn.Linear(WIDTH, WIDTH)
        self.key = nn.Linear(WIDTH, WIDTH)
        self.value = nn.Linear(WIDTH, WIDTH)
        self.proj = nn.Linear(WIDTH, WIDTH)
        self.pool_layer = nn.Conv2d(WIDTH, WIDTH, POOL, stride=POOL, groups=WIDTH)

    def forward(self, x: Tensor, tiles: Tiles, outputs: Frames) -> Tensor:
        """[T, rows, columns, 512] to the same for the frames in `outputs`."""
        queries = _project(self.query, x[outputs])
        keys, values = _project(self.key, x), _project(self.value, x)
        result = torch.empty_like(queries)
        if len(tiles.cold):
            own = (
                t[:, tiles.cold].flatten(0, 1) for t in (queries, keys[outputs], values[outputs])
            )
            result[:, tiles.cold] = _attend(*own).unflatten(0, (len(queries), -1))
        if len(tiles.hot):
            # A lone frame has no odd neighbour, and serves both kinds of block.
            sources = slice(self.parity % len(x), None, 2)
            pooled = self.pool_layer(pad_to_tiles(x[sources].permute(0, 3, 1, 2))).flatten(2).mT
            attended = _attend(
                _across_frames(queries[:, tiles.hot]),
                _wide(keys[sources], self.key(pooled), tiles),
                _wide(values[sources], self.value(pooled), tiles),
            )
            result[:, tiles.hot] = attended.unflatten(1, (len(queries), -1)).transpose(0, 1)
        return self.proj(result[:, :-1]).unflatten(1, x.shape[1:3])


def _project(layer: nn.Linear, x: Tensor) -> Tensor:
    """[T, rows, columns, C] to [T, N + 1, C]. The last is padding, whose zeros give the bias."""
    tokens = layer(x.flatten(1, 2))
    return torch.cat([tokens, layer.bias.to(tokens).expand(len(x), 1, -1)], dim=1)


def _wide(tokens: Tensor, pooled: Tensor, tiles: Tiles) -> Tensor:
    """What each hot tile sees of tokens [T, N + 1, C] and pooled tokens [T, P, C]."""
    shared = pooled[:, None].expand(-1, len(tiles.hot), -1, -1)
    return _across_frames(torch.cat([tokens[:, tiles.hot_keys], shared], dim=2))


def _across_frames(x: Tensor) -> Tensor:
    """[T, tiles, n, C] to [tiles, T * n, C]."""
    return x.transpose(0, 1).flatten(1, 2)


def _attend(*tokens: Tensor) -> Tensor:
    """Queries [B, n, C], keys and values [B, m, C] to [B, n, C]."""
    query, key, value = (x.unflatten(2, (HEADS, -1)).transpose(1, 2) for x in tokens)
    return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
