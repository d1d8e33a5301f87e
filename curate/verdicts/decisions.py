"""What the verdicts amount to for some faces: the latest word on each face, label and attribute."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curate import tables
from curate.verdicts.locate import located_marks
from curate.verdicts.log import Action, Kind, Verdicts

Rows = NDArray[np.int64]
UNJUDGED, YES, NO, CANNOT_TELL = range(4)
ANSWERS = {1: YES, 0: NO, None: CANNOT_TELL}
# Nobody has looked at each face of a larger action, so it corrects soft labels but is not taken for the truth.
MOST_SEEN = 1000


class Decisions:
    def __init__(
        self, faces: int, attributes: Sequence[str], actions: Iterable[Action], rows: Mapping[int, Rows]
    ) -> None:
        """`rows` has the faces of each action, by its id."""
        self.answers = np.zeros((faces, len(attributes)), dtype=np.int8, order="F")
        self.is_seen = np.zeros_like(self.answers, dtype=bool)
        self.is_rejected, self.is_restored = np.zeros((2, faces), dtype=bool)
        self.thresholds: dict[str, float] = {}
        self.is_on = dict.fromkeys(attributes, True)
        self.audits: dict[str, Rows] = {}
        columns = {name: column for column, name in enumerate(attributes)}
        for action in actions:
            chosen, name = rows.get(action.id, np.zeros(0, dtype=np.int64)), action.attribute
            if action.kind in (Kind.REJECT, Kind.KEEP):
                self.is_rejected[chosen] = action.kind == Kind.REJECT
            elif action.kind == Kind.RESTORE:
                self.is_restored[chosen] = True
            elif name is None or name not in columns:
                continue
            elif action.kind == Kind.LABEL:
                self.answers[chosen, columns[name]] = ANSWERS[None if action.value is None else int(action.value)]
                self.is_seen[chosen, columns[name]] = action.faces <= MOST_SEEN
            elif action.kind == Kind.THRESHOLD:
                self.thresholds[name] = action.value or 0.5
            elif action.kind == Kind.SWITCH:
                self.is_on[name] = bool(action.value)
            elif action.kind == Kind.AUDIT:
                self.audits[name] = chosen

    def over(self, labels: NDArray[np.float32], cannot_tell: float = np.nan) -> NDArray[np.float32]:
        """`labels` [faces, attributes], with the verdicts in their place."""
        values = np.array([0, 1, 0, cannot_tell], dtype=np.float32)
        return np.where(self.answers == UNJUDGED, labels, values[self.answers])


def rows_by_action(marks: pl.DataFrame, face_ids: pl.Series) -> dict[int, Rows]:
    found = marks.join(face_ids.to_frame("found").with_row_index("row"), on="found")
    return {action: part["row"].cast(pl.Int64).to_numpy() for (action,), part in found.group_by("action")}


class Reviewed:
    """Applies verdicts to tables with `face_id` and `labels`."""

    def __init__(self, verdicts: Verdicts, places: Sequence[Path]) -> None:
        self.verdicts, self.marks = verdicts, located_marks(verdicts, places)

    def decisions(self, faces: pl.DataFrame) -> Decisions:
        attributes = faces["labels"].struct.fields if "labels" in faces else []
        return Decisions(len(faces), attributes, self.verdicts.actions, rows_by_action(self.marks, faces["face_id"]))

    def corrected(self, labelled: pl.DataFrame) -> pl.DataFrame:
        """A rejected face keeps its row, without any label."""
        decisions, (labels, attributes) = self.decisions(labelled), tables.unpack_labels(labelled)
        labels = np.where(decisions.is_rejected[:, None], np.nan, decisions.over(labels))
        return labelled.with_columns(tables.pack_labels(labels, attributes))

    def as_true_labels(self, pool: pl.DataFrame, attributes: Sequence[str]) -> pl.DataFrame:
        """The unlabelled faces that a person has seen and judged, with just those labels."""
        judged = pool.filter(pl.col("face_id").is_in(self.marks["found"].implode())).select("face_id", "crop")
        unknown = np.full((len(judged), len(attributes)), np.nan, dtype=np.float32)
        decisions = self.decisions(judged.with_columns(tables.pack_labels(unknown, attributes)))
        labels = np.where(decisions.is_seen & ~decisions.is_rejected[:, None], decisions.over(unknown), unknown)
        return judged.with_columns(tables.pack_labels(labels, attributes)).filter(
            pl.Series(np.count_nonzero(~np.isnan(labels), axis=1) > 0)
        )
