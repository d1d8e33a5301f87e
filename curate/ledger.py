"""Results for single items, kept across runs, so that a stage does only what is new."""

import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from curate import tables
from curate.executor import Executor
from curate.tables import Row, Schema

Work = Callable[[Sequence[Row]], list[Row]]


class Ledger:
    """A folder of Parquet shards. Each row belongs to a `key`; a key's latest shard holds its rows."""

    def __init__(self, folder: Path, schema: Schema) -> None:
        self.folder, self.schema = folder, {"key": pl.String, **schema}
        # The clock may have been set back since the last run.
        self.run = max([time.time_ns(), *(int(path.name.partition("-")[0]) + 1 for path in self._shards())])

    def append(self, rows: Sequence[Row]) -> pl.DataFrame:
        if len(shard := pl.DataFrame(rows, schema=self.schema)):
            tables.write(shard, self.folder / f"{self.run}-{uuid.uuid4().hex[:12]}.parquet")
        return shard

    def read(self) -> pl.DataFrame:
        shards = [pl.DataFrame(schema=self.schema).with_columns(shard=0)]
        for number, path in enumerate(self._shards()):
            if tables.is_whole(path):
                shards.append(tables.read(path).with_columns(shard=number))
            else:
                path.unlink()  # Cut off, as after a power failure. Its items are simply done again.
        latest = pl.col("shard") == pl.col("shard").max().over("key")
        return pl.concat(shards).filter(latest).drop("shard")

    def complete(
        self,
        items: pl.DataFrame,
        function: Work,
        executor: Executor,
        activity: str,
        unit: str,
        known: pl.DataFrame | None = None,
    ) -> pl.DataFrame:
        """The rows of all `items`, after running `function` on those whose key is not `known`."""
        known = self.read() if known is None else known
        new = items.unique("key", maintain_order=True).filter(~pl.col("key").is_in(known["key"].implode()))
        shards = executor.map_items(partial(self._record, function), new, activity, unit)
        return pl.concat([known, *shards], rechunk=True).filter(pl.col("key").is_in(items["key"].implode()))

    def _record(self, function: Work, shard: pl.DataFrame) -> pl.DataFrame:
        """The worker writes its own shard, so an interruption costs each worker no more than the one in hand."""
        return self.append(function(shard.to_dicts()))

    def _shards(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]*-*.parquet"))
