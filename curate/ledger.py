"""Results for single items, kept across runs, so that a stage does only what is new."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from curate import tables
from curate.executor import Executor
from curate.tables import Row, Schema


class Ledger:
    """A folder of Parquet shards. Each row belongs to a `key`; a key's latest shard holds its rows."""

    def __init__(self, folder: Path, schema: Schema) -> None:
        self.folder = folder
        self.schema = {"key": pl.String, **schema}
        self._last = max((int(path.stem) for path in folder.glob("[0-9]*.parquet")), default=0)

    def append(self, rows: Sequence[Row]) -> pl.DataFrame:
        if len(shard := pl.DataFrame(rows, schema=self.schema)):
            # Numbered by the clock, which may be set back between runs.
            self._last = max(self._last + 1, time.time_ns())
            tables.write(shard, self.folder / f"{self._last}.parquet")
        return shard

    def read(self) -> pl.DataFrame:
        shards = [pl.DataFrame(schema=self.schema).with_columns(shard=0)]
        for number, path in enumerate(sorted(self.folder.glob("[0-9]*.parquet"))):
            try:
                shards.append(tables.read(path).with_columns(shard=number))
            except pl.exceptions.ComputeError:
                path.unlink()  # Cut off, as after a power failure. Its items are simply done again.
        latest = pl.col("shard") == pl.col("shard").max().over("key")
        return pl.concat(shards).filter(latest).drop("shard")

    def complete(
        self,
        items: pl.DataFrame,
        function: Callable[[Sequence[Row]], list[Row]],
        executor: Executor,
        activity: str,
        unit: str,
        known: pl.DataFrame | None = None,
    ) -> pl.DataFrame:
        """The rows of all `items`, after running `function` on those whose key is not `known`."""
        known = self.read() if known is None else known
        new = items.unique("key", maintain_order=True).filter(~pl.col("key").is_in(known["key"].implode()))
        parts = [known]
        for rows in executor.map_items(function, _Rows(new), activity, unit):
            parts.append(self.append(rows))
        return pl.concat(parts, rechunk=True).filter(pl.col("key").is_in(items["key"].implode()))


@dataclass
class _Rows:
    """A table whose slices are plain rows."""

    table: pl.DataFrame

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice) -> list[Row]:
        return self.table[rows].to_dicts()
