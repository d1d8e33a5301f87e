"""How pairing hashes scales, and what the inverted index misses.

The hashes are random. 2,000 have a planted partner, 0 to 4 bits away for photos and 10 to 100 for faces.
"""

import time

import numpy as np

from curate.dedup import likeness
from curate.dedup.pairs import near_pairs

PLANTED = 2000


def measure(what, count, bits, flipped, radius):
    random = np.random.default_rng(0)
    codes = random.integers(0, 256, (count, 2, bits // 8), dtype=np.uint8)
    flips = random.random((PLANTED, bits)).argsort(1) < random.integers(*flipped, (PLANTED, 1), endpoint=True)
    codes[PLANTED : 2 * PLANTED, 0] = codes[:PLANTED, 0] ^ np.packbits(flips, axis=1)
    started = time.monotonic()
    pairs = near_pairs(codes, codes, radius)
    seconds = time.monotonic() - started
    found = np.unique(pairs[:, :2].min(1)[abs(pairs[:, 0] - pairs[:, 1]) == PLANTED])
    print(f"{count:>9,} {what}: {seconds:5.1f} s, {(found < PLANTED).sum() / PLANTED:.1%} of planted pairs", flush=True)


def pairing(bench):
    for count in (100_000, 1_000_000):
        measure("photos", count, 64, (0, 4), likeness.PHOTO_RADIUS)
    for count in (40_000, 400_000):
        measure("faces", count, 512, (10, 100), likeness.FACE_RADIUS)
