"""Results for single items, kept across runs, so that a stage does only what is new."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from curate import tables
from curate.executor import map_shards
from curate.tables import Row, Schema


class Ledger:
    """A folder of Parquet shards. Each row belongs to a `key`; a key's latest shard holds its rows."""

    def __init__(self, folder: Path, schema: Schema) -> None:
        self.folder = folder
        self.schema = {"key": pl.String, **schema}

    def append(self, rows: Sequence[Row]) -> None:
        if rows:
            tables.write(pl.DataFrame(rows, schema=self.schema), self.folder / f"{time.time_ns()}.parquet")

    def read(self) -> pl.DataFrame:
        shards = [pl.DataFrame(schema=self.schema).with_columns(shard=0)]
        for number, path in enumerate(sorted(self.folder.glob("*.parquet"))):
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
        *,
        workers: int | None,
        activity: str,
        unit: str,
    ) -> pl.DataFrame:
        """The rows of all `items`, after running `function` on those whose key is new."""
        known = self.read()
        new = items.unique("key", maintain_order=True).filter(~pl.col("key").is_in(known["key"].implode()))
        for rows in map_shards(
            lambda shard: function(shard.to_dicts()), new, workers=workers, activity=activity, unit=unit
        ):
            self.append(rows)
        return (self.read() if len(new) else known).filter(pl.col("key").is_in(items["key"].implode()))
