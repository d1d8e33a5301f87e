"""The neighbour search as two Triton kernels. The scores of all pairs never leave the GPU's registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

SCORES_AT_ONCE = 2**28
TUNING = {"BLOCK": 128, "num_warps": 4, "num_stages": 2}


def best_scores(queries: Tensor, references: Tensor, counts: Tensor, k: int, tile: int) -> tuple[Tensor, Tensor]:
    """The k best dot products of float16 unit vectors [heads, faces, dim], and their places among the references.

    Each head's first `counts` references count. They must fill whole tiles, if need be by repeating the last.
    """
    heads, size, dim = references.shape
    sizes = {"DIM": dim, "WIDTH": max(16, triton.next_power_of_2(dim)), "TILE": tile}
    slots, tile_bits = triton.next_power_of_2(k), (size // tile).bit_length()
    # Wider vectors need more shared memory than a long pipeline leaves.
    tuning = TUNING if dim <= 128 and slots <= 32 else {"BLOCK": 16, "num_warps": 4, "num_stages": 1}
    cosines, places = [], []
    for part in map(Tensor.contiguous, queries.split(max(1, SCORES_AT_ONCE // (heads * k * tile)), dim=1)):
        faces = part.shape[1]
        keys = part.new_empty((heads, faces, slots), dtype=torch.int32)
        grid = triton.cdiv(faces, tuning["BLOCK"]), heads
        _best_tiles[grid](part, references, counts, keys, faces, size, tile_bits, slots, **sizes, **tuning)
        keys = keys.topk(k).values if k < slots else keys
        starts = torch.where(keys < 0, size, (keys & (2**tile_bits - 1)) * tile)
        scores = part.new_empty((heads, faces, k * tile), dtype=torch.float32)
        _score_tiles[faces, heads](part, references, counts, starts, scores, faces, size, k, **sizes)
        values, best = scores.topk(k) if k > 1 else scores.max(-1, keepdim=True)
        cosines.append(values)
        places.append((starts.gather(-1, best // tile) + best % tile).clamp(max=size - 1))
    return torch.cat(cosines, dim=1), torch.cat(places, dim=1)


@triton.jit
def _best_tiles(
    queries: tl.tensor,
    references: tl.tensor,
    counts: tl.tensor,
    keys: tl.tensor,
    faces: int,
    size: int,
    TILE_BITS: tl.constexpr,
    SLOTS: tl.constexpr,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The k best references lie in the k tiles with the best maxima. A key is a maximum above its tile's number."""
    head, rows = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    axes, slots = tl.arange(0, WIDTH)[None, :], tl.arange(0, SLOTS)[None, :]
    block = tl.load(queries + (head * faces + rows) * DIM + axes, (rows < faces) & (axes < DIM), 0.0)
    first_tile = references + (head * size + tl.arange(0, TILE)[:, None]) * DIM + axes
    best = tl.zeros((BLOCK, SLOTS), tl.int32) - 1 - slots
    for tile in range(tl.cdiv(tl.load(counts + head).to(tl.int32), TILE)):
        others = tl.load(first_tile + tile * (TILE * DIM), axes < DIM, 0.0)
        top = tl.max(tl.dot(block, others.T), 1, keep_dims=True)
        key = (((top + 1.5) * (1 << (29 - TILE_BITS))).to(tl.int32) << TILE_BITS) + tile
        best = tl.where(best == tl.min(best, 1, keep_dims=True), tl.maximum(best, key), best)
    tl.store(keys + (head * faces + rows) * SLOTS + slots, best, rows < faces)


@triton.jit
def _score_tiles(
    queries: tl.tensor,
    references: tl.tensor,
    counts: tl.tensor,
    starts: tl.tensor,
    scores: tl.tensor,
    faces: int,
    size: int,
    K: tl.constexpr,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    head = tl.program_id(1).to(tl.int64)
    row, axes, count = head * faces + tl.program_id(0), tl.arange(0, WIDTH)[None, :], tl.load(counts + head)
    query = tl.load(queries + row * DIM + axes, axes < DIM, 0.0).to(tl.float32)
    for slot in range(K):
        places = tl.load(starts + row * K + slot) + tl.arange(0, TILE)
        is_there = (places[:, None] < count) & (axes < DIM)
        others = tl.load(references + (head * size + places[:, None]) * DIM + axes, is_there, 0.0)
        cosines = tl.where(places < count, tl.sum(query * others.to(tl.float32), 1), -float("inf"))
        tl.store(scores + (row * K + slot) * TILE + tl.arange(0, TILE), cosines)
