"""Why a face has its label, and where faces lie in an attribute's embedding."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from apps.review.desk import Desk
from curate import tables


class Neighbour(NamedTuple):
    crop: Path
    label: bool
    distance: float


class Explanations:
    """Reads the `label` stage's files when asked. A `prune` beside the review may have taken them."""

    def __init__(self, desk: Desk, folder: Path) -> None:
        self.desk, self.folder = desk, folder

    def neighbours(self, row: int, attribute: str) -> list[Neighbour]:
        place, file = self.desk.faces["label_row"][row], self.folder / "neighbours.parquet"
        if place is None or not file.exists():
            return []
        column, found = self.desk.column(attribute), pl.scan_parquet(file, glob=False).slice(place, 1).collect()
        nearest = self._references[found["rows"].to_numpy()[0, column]]
        rows = zip(
            nearest["crop"], tables.label_column(nearest["labels"], column), found["distances"][0][column], strict=True
        )
        return [
            Neighbour(self.desk.workspace.root / crop, label == 1, distance)
            for crop, label, distance in rows
            if label is not None
        ]

    def map(self, attribute: str) -> pl.DataFrame:
        """`row`, `x` and `y` of a sample of the unlabelled faces."""
        point = pl.col("points").arr.get(self.desk.column(attribute))
        return self._map.select("row", x=point.arr.get(0), y=point.arr.get(1)) if len(self._map) else self._map

    @cached_property
    def _references(self) -> pl.DataFrame:
        return tables.read(self.folder / "references.parquet")

    @cached_property
    def _map(self) -> pl.DataFrame:
        if not (file := self.folder / "map.parquet").exists():
            return pl.DataFrame(schema=dict.fromkeys(["row", "x", "y"], pl.Int64))
        rows = self.desk.faces.head(self.desk.pool_size).select("face_id").with_row_index("row")
        return tables.read(file).join(rows, on="face_id", maintain_order="left")
