"""Where a person's time is best spent, and how far an attribute's labels can be trusted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Probabilities = NDArray[np.float32]
# A verdict that only confirms a label teaches little, so doubt counts for more than rarity.
DOUBT_POWER = 3


def expected_help(soft: Probabilities) -> Probabilities:
    """For one attribute's soft labels: how much a verdict on each is worth, on a scale that all attributes share.

    It is the chance that the label is wrong, times what putting it right adds to the attribute's F1.
    A missed yes of a rare attribute adds most.
    """
    says_yes = soft > 0.5
    size = float(soft.sum() + says_yes.sum()) + 1
    f1 = 2 * float(soft[says_yes].sum()) / size
    gain = np.where(says_yes, np.float32(f1), np.float32(2 - f1)) / size
    return np.asarray(np.minimum(soft, 1 - soft) ** DOUBT_POWER * gain, dtype=np.float32)


class Kept(NamedTuple):
    """The labels that a threshold keeps. The estimates take the probabilities at their word."""

    yes: int
    no: int
    precision: float | None
    accuracy: float | None


def kept_by(soft: Probabilities, threshold: float) -> Kept:
    confidence = np.maximum(soft, 1 - soft)
    sure, yes = confidence[confidence >= threshold], soft[(soft > 0.5) & (soft >= threshold)]
    return Kept(len(yes), len(sure) - len(yes), *(float(part.mean()) if len(part) else None for part in (yes, sure)))


def wilson_interval(hits: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    """Where a share lies with 95% confidence. Unlike the usual interval, it holds near 0 and 1."""
    centre = (hits + z**2 / 2) / (trials + z**2)
    reach = z * (hits * (trials - hits) / trials + z**2 / 4) ** 0.5 / (trials + z**2)
    return max(centre - reach, 0), min(centre + reach, 1)
