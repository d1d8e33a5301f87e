"""Decides which labelled faces train, validate, test, or have their labels hidden."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from curate.files import digest
from curate.settings import SplitSettings

TRAIN, VALIDATION, TEST, UNLABELLED, UNUSED = "train", "validation", "test", "unlabelled", "unused"
WEB = "web"


def assign_roles(
    files: Sequence[str],
    labels: NDArray[np.float32],
    official: Mapping[str, str],
    people: Mapping[str, str],
    budget: int | None,
    in_order: bool,
    settings: SplitSettings,
) -> list[str]:
    """A face's split comes from a hash of its person, or else its name, so added rows move no face."""
    groups = [people.get(file, file) for file in files]
    roles = np.array([official.get(file, TRAIN) for file in files], dtype=object)
    if TEST not in roles:
        roles[(roles == TRAIN) & _drawn(groups, TEST, settings.test)] = TEST
    if budget:  # The budget pays for validation too.
        roles[roles == VALIDATION] = UNUSED
        training = np.flatnonzero(roles == TRAIN)
        names = [files[row] for row in training.tolist()]
        chosen = training[:budget] if in_order else training[_stratified(labels[training], names, budget)]
        roles[np.setdiff1d(training, chosen)] = UNLABELLED if settings.use_unlabelled else UNUSED
    if VALIDATION not in roles:
        roles[(roles == TRAIN) & _drawn(groups, VALIDATION, settings.validation)] = VALIDATION
    return [str(role) for role in roles]


def _drawn(groups: Sequence[str], purpose: str, share: float) -> NDArray[np.bool_]:
    return np.array([int(digest(purpose, group), 16) < share * 16**16 for group in groups], dtype=bool)


def _stratified(labels: NDArray[np.float32], files: Sequence[str], size: int) -> NDArray[np.int64]:
    """Evenly spaced rows of the table sorted by its labels, the rarest first, keep each label's share."""
    known = np.nan_to_num(labels, nan=0.5)
    rarest_last = np.argsort(abs(known.mean(0) - 0.5), kind="stable")  # lexsort obeys its last key first.
    is_blank = np.isnan(labels).all(axis=1)
    shuffled = np.argsort(np.argsort([digest(file) for file in files]))
    order = np.lexsort(np.vstack([shuffled, known.T[rarest_last], is_blank]))
    usable = int((~is_blank).sum())
    size = min(size, usable)
    return order[((np.arange(size) + 0.5) * usable / max(size, 1)).astype(np.int64)]
