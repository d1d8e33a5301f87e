"""A review without its screen: which faces to look at, and the giving of verdicts. Faces are rows of the catalogue."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from apps.review.catalogue import DROPPED, LABELLED, POOL
from curate import tables
from curate.errors import UserError, did_you_mean
from curate.spreadsheet import folded
from curate.verdicts.decisions import CANNOT_TELL, UNJUDGED, YES, Decisions, Rows, rows_by_action
from curate.verdicts.locate import located_marks
from curate.verdicts.log import IDENTITY, Action, Kind, VerdictLog
from curate.workspace import Workspace
from learn import triage

AUDIT_SIZE = 40
SHORTLIST = 42  # A screenful, so that a verdict on the whole view is on faces that were seen.
RESTORABLE = ("small_face", "doubtful_face", "duplicate")


class Audit(NamedTuple):
    drawn: int
    waiting: int
    right: int
    judged: int


class Desk:
    def __init__(
        self, workspace: Workspace, catalogue: Path, places: list[Path], thresholds: Mapping[str, float] | None = None
    ) -> None:
        self.workspace, self.log, self.preset_thresholds = workspace, VerdictLog(workspace), thresholds or {}
        self.faces = tables.read(catalogue)
        self.attributes: list[str] = self.faces["labels"].struct.fields if "labels" in self.faces else []
        self.pool_size = int((self.faces["set"] == POOL).sum())
        self.labelled = self.rows_where(pl.col("set") == LABELLED)
        self._kept_by: dict[tuple[str, float], triage.Kept] = {}
        verdicts = self.log.standing()
        self.actions = list(verdicts.actions)
        self._rows = rows_by_action(located_marks(verdicts, places), self.faces["face_id"])
        self._decide()

    def rows_where(self, condition: pl.Expr) -> Rows:
        return self.faces.select(pl.arg_where(condition)).to_series().cast(pl.Int64).to_numpy()

    def soft(self, attribute: str) -> NDArray[np.float32]:
        """Of the unlabelled faces, as they were before any verdict. NaN for a face that is newer than the labels."""
        return tables.label_column(self.faces["labels"], self.column(attribute)).head(self.pool_size).to_numpy()

    def checked(self, attribute: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For the labelled faces: the probability from a model that did not see them, and their label."""
        predicted, given = (
            tables.label_column(self.faces[name], self.column(attribute))[self.labelled] for name in ("labels", "given")
        )
        return predicted.to_numpy(), given.to_numpy()

    def column(self, attribute: str) -> int:
        if attribute not in self.attributes:
            raise UserError(f'There is no attribute "{attribute}". {did_you_mean(attribute, self.attributes)}')
        return self.attributes.index(attribute)

    def threshold(self, attribute: str) -> float:
        return self.decisions.thresholds.get(attribute, self.preset_thresholds.get(attribute, 0.5))

    def kept(self, attribute: str) -> triage.Kept:
        if (key := (attribute, self.threshold(attribute))) not in self._kept_by:
            self._kept_by[key] = triage.kept_by(self.soft(attribute), key[1])
        return self._kept_by[key]

    # Where to look

    def queue(self, attribute: str, size: int = SHORTLIST) -> tuple[Rows, NDArray[np.float32]]:
        """The unjudged faces whose verdict should help most, and by how much."""
        worth = triage.expected_help(np.nan_to_num(self.soft(attribute))) * (1 - self.outliers)
        rows = self._best(attribute, worth, np.arange(self.pool_size), size)
        return rows, worth[rows]

    def most_urgent(self) -> str | None:
        """The attribute with the best screenful of the queue."""
        worth = {name: self.queue(name)[1].sum() for name in self.attributes if self.decisions.is_on[name]}
        return max(worth, key=worth.__getitem__, default=None)

    def least_certain(self, attribute: str, size: int = SHORTLIST) -> Rows:
        return self._best(attribute, -abs(self.soft(attribute) - 0.5), np.arange(self.pool_size), size)

    def contradicted(self, attribute: str, size: int = SHORTLIST) -> Rows:
        """Faces that a query for the attribute found and that are labelled no, and the reverse."""
        spellings = [
            name for name in self._queried["attribute"].drop_nulls().unique() if folded(name) == folded(attribute)
        ]
        asked = (
            self._queried.filter(pl.col("attribute").is_in(spellings))
            .group_by("row")
            .agg(pl.col("says_yes").mean())
            .sort("row")
        )
        rows, says_yes = asked["row"].cast(pl.Int64).to_numpy(), asked["says_yes"].to_numpy()
        return self._most_opposed(attribute, self.soft(attribute)[rows], says_yes, rows, size)

    def suspects(self, attribute: str, size: int = SHORTLIST) -> Rows:
        """Labelled faces whose label the model doubts."""
        return self._most_opposed(attribute, *self.checked(attribute), self.labelled, size)

    def prototypes(self) -> Rows:
        """The most typical face of each group that `cluster` has made."""
        rows = self.rows_where(pl.col("cluster_rank") == 1)
        return rows.take(self.faces["cluster"][rows].arg_sort().to_list())

    def groups_of(self, rows: Rows) -> list[int]:
        return self.faces["cluster"][rows].drop_nulls().unique().to_list()

    def labelled_by_suspicion(self, size: int = 10 * SHORTLIST) -> Rows:
        doubts = np.nan_to_num([abs(np.subtract(*self.checked(name))) for name in self.attributes]).T
        doubts *= self.decisions.answers[self.labelled] == UNJUDGED
        return self.labelled[np.argsort(-doubts.max(1), kind="stable")[:size]]

    def _most_opposed(
        self, attribute: str, soft: NDArray[np.float32], other: NDArray[np.float32], rows: Rows, size: int
    ) -> Rows:
        gap = abs(soft - other)
        return self._best(attribute, gap[gap > 0.5], rows[gap > 0.5], size)

    def _best(self, attribute: str, worth: NDArray[np.float32], rows: Rows, size: int) -> Rows:
        is_open = (self.decisions.answers[rows, self.column(attribute)] == UNJUDGED) & ~self.decisions.is_rejected[rows]
        worth, rows = (part[is_open & ~np.isnan(worth)] for part in (worth, rows))
        best = np.argpartition(-worth, size)[:size] if len(rows) > size else np.arange(len(rows))
        return np.asarray(rows[best[np.argsort(-worth[best], kind="stable")]], dtype=np.int64)

    @cached_property
    def outliers(self) -> NDArray[np.float32]:
        return self.faces["outlier"].head(self.pool_size).cast(pl.Float32).to_numpy()

    @cached_property
    def _queried(self) -> pl.DataFrame:
        queries = self.faces.head(self.pool_size).select("queries").with_row_index("row").explode("queries")
        return queries.unnest("queries").select("row", "attribute", says_yes=pl.col("polarity") == "positive")

    # Audits

    def draw_audit(self, attribute: str, seed: int | None = None) -> Rows:
        """A random few of the faces that the model labels yes, whatever verdicts they have."""
        soft = self.soft(attribute)
        says_yes = np.flatnonzero((soft > 0.5) & (soft >= self.threshold(attribute)))
        rows = np.random.default_rng(seed).choice(says_yes, min(AUDIT_SIZE, len(says_yes)), replace=False)
        self._record(Kind.AUDIT, attribute, self.threshold(attribute), rows)
        return rows

    def audit(self, attribute: str) -> Audit | None:
        """A rejected face counts as wrong, and one that cannot be told is left out."""
        if (rows := self.decisions.audits.get(attribute)) is None:
            return None
        cells = rows, self.column(attribute)
        answers, is_rejected = self.decisions.answers[cells], self.decisions.is_rejected[rows]
        is_seen = self.decisions.is_seen[cells] & ~is_rejected
        waiting, unclear = int((~is_seen & ~is_rejected).sum()), int((is_seen & (answers == CANNOT_TELL)).sum())
        return Audit(len(rows), waiting, int((is_seen & (answers == YES)).sum()), len(rows) - waiting - unclear)

    # Verdicts. Each returns the number of faces that it applied to.

    def label(self, rows: Rows, attribute: str, value: bool | None, overrule: bool = True) -> int:
        """None is "cannot tell". Without `overrule`, faces that were judged one by one keep their verdict."""
        rows = self._not_dropped(rows)
        if not overrule:
            rows = rows[~self.decisions.is_seen[rows, self.column(attribute)] & ~self.decisions.is_rejected[rows]]
        return self._record(Kind.LABEL, attribute, None if value is None else int(value), rows)

    def reject(self, rows: Rows) -> int:
        return self._record(Kind.REJECT, None, None, self._not_dropped(rows))

    def restore(self, rows: Rows) -> int:
        """Take back rejections, and have the next run keep faces that `align` dropped."""
        faces = self.faces.select("face_id", "reason")[rows]
        can_return = (faces["reason"].is_in(RESTORABLE) & faces["face_id"].is_not_null()).fill_null(False).to_numpy()
        kept = self._record(Kind.KEEP, None, None, rows[self.decisions.is_rejected[rows]])
        return kept + self._record(Kind.RESTORE, None, None, rows[can_return & ~self.decisions.is_restored[rows]])

    def set_threshold(self, attribute: str, threshold: float) -> None:
        if not 0.5 <= threshold <= 1:
            raise UserError(f"A threshold lies between 0.5 and 1, and {threshold} does not.")
        self._record(Kind.THRESHOLD, attribute, threshold)

    def switch(self, attribute: str, on: bool) -> None:
        self._record(Kind.SWITCH, attribute, int(on))

    def undo(self) -> Action | None:
        if undone := self.log.undo():
            self.actions = [action for action in self.actions if action.id != undone.id]
            self._decide()
        return undone

    def _not_dropped(self, rows: Rows) -> Rows:
        return np.compress((self.faces["set"][rows] != DROPPED).to_numpy(), rows)

    def _record(self, kind: Kind, attribute: str | None, value: float | None, rows: Rows | None = None) -> int:
        if attribute is not None:
            self.column(attribute)
        if rows is not None and not len(rows):
            return 0
        action = self.log.add(kind, attribute, value, [] if rows is None else self.faces.select(IDENTITY)[rows].rows())
        self.actions.append(action)
        if rows is not None:
            self._rows[action.id] = rows
        self._decide()
        return action.faces

    def _decide(self) -> None:
        self.decisions = Decisions(len(self.faces), self.attributes, self.actions, self._rows)
