"""Proposes the pairs of images whose hashes are near."""

import math

import faiss
import numpy as np
import polars as pl
from numpy.typing import NDArray

Codes = NDArray[np.uint8]  # [images, 2, bytes]: each image's hash, and its mirror image's.

NEIGHBOURS = 4
EXHAUSTIVE_UP_TO = 30_000
# Copies lie further apart in a longer hash, so more lists must be searched for them.
LISTS_PROBED_PER_BYTE = 3


def as_codes(hashes: pl.Series) -> Codes:
    return np.frombuffer(b"".join(hashes), dtype=np.uint8).reshape(len(hashes), 2, -1)


def near_pairs(queries: Codes, known: Codes, radius: int) -> NDArray[np.int64]:
    """Rows of (query, known, mirrored), at most a few for each query, so that the pairs grow linearly."""
    index = _index(np.ascontiguousarray(known[:, 0]))
    searches = [index.search(np.ascontiguousarray(queries[:, mirrored]), NEIGHBOURS) for mirrored in (0, 1)]
    distances, found = (np.hstack(parts) for parts in zip(*searches, strict=True))
    is_nearest = distances.argsort(axis=1, kind="stable").argsort(axis=1) < NEIGHBOURS
    query, place = np.nonzero(is_nearest & (distances <= radius) & (found >= 0))
    return np.column_stack([query, found[query, place], place // NEIGHBOURS])


def _index(codes: NDArray[np.uint8]) -> "faiss.IndexBinary":
    bits = codes.shape[1] * 8
    exhaustive = faiss.IndexBinaryFlat(bits)
    if len(codes) <= EXHAUSTIVE_UP_TO:
        exhaustive.add(codes)
        return exhaustive
    # With about sqrt(n) lists, a query meets about sqrt(n) hashes.
    index = faiss.IndexBinaryIVF(exhaustive, bits, int(4 * math.sqrt(len(codes))))
    index.cp.max_points_per_centroid, index.cp.min_points_per_centroid, index.cp.niter = 32, 1, 5
    index.nprobe = LISTS_PROBED_PER_BYTE * codes.shape[1]
    index.train(codes)
    index.add(codes)
    return index
