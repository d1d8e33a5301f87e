"""The columns that stages hand on. Every row has a `reason`, which is null while the row is kept."""

import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curate.files import content_digest, ends_with, written_atomically
from curate.stage import Report
from curate.workspace import Workspace

# Importing Polars makes system calls restart after Ctrl-C, so a waiting program would ignore it.
signal.siginterrupt(signal.SIGINT, True)

Row = dict[str, Any]
Schema = Mapping[str, Any]

QUERY: Schema = {"query": pl.String, "attribute": pl.String, "polarity": pl.String}
CREDIT = ["licence", "owner", "owner_name", "title", "page_url"]
BOX = ["x", "y", "w", "h"]
PHOTO: Schema = {
    "photo_id": pl.String,
    "kind": pl.String,
    "source": pl.String,
    "stamp": pl.String,
    **dict.fromkeys(CREDIT, pl.String),
    "queries": pl.List(pl.Struct(dict(QUERY))),
    "given": pl.String,
    "reason": pl.String,
}
IS_KEPT = pl.col("reason").is_null()


def conform(table: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Exactly the schema's columns; those that the table lacks are null."""
    return pl.concat([pl.DataFrame(schema=schema), table], how="diagonal_relaxed").select(list(schema))


def drop_where(table: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
    """Give a reason to the kept rows that meet a condition."""
    return table.with_columns(reason=pl.when(IS_KEPT & condition).then(pl.lit(reason)).otherwise("reason"))


def photo_ids(sources: pl.Series) -> pl.Series:
    """A photo's id comes from its URL or path."""
    return pl.Series([content_digest(source.encode()) for source in sources.to_list()], dtype=pl.String)


def located(workspace: Workspace, files: pl.Expr) -> pl.Expr:
    """Paths that can be opened, for a column of paths as tables hold them."""
    return pl.when(files.str.starts_with("/")).then(files).otherwise(pl.lit(f"{workspace.root}/") + files)


def read_kept(path: Path) -> pl.DataFrame:
    return read(path).filter(IS_KEPT)


def read(path: Path, columns: list[str] | None = None) -> pl.DataFrame:
    # Without glob=False, brackets in a folder's name would be taken for a pattern.
    return pl.read_parquet(path, columns=columns, glob=False)


def is_whole(path: Path) -> bool:
    """Parquet's own mark ends the file, so a cut-off one lacks it."""
    return ends_with(path, b"PAR1")


def write(table: pl.DataFrame, path: Path) -> None:
    with written_atomically(path) as partial:
        # Equal tables must give equal bytes, because later stages are fingerprinted by them.
        table.rechunk().write_parquet(partial)


def count_reasons(table: pl.DataFrame) -> dict[str, int]:
    counts = table["reason"].drop_nulls().value_counts()
    return dict(counts.sort("count", "reason", descending=[True, False]).iter_rows())


def account(table: pl.DataFrame, unit: str) -> Report:
    return Report(unit, kept=table["reason"].null_count(), dropped=count_reasons(table))


def pack_labels(values: NDArray[np.float32], attributes: Sequence[str]) -> pl.Series:
    """[faces, attributes] as one struct column, so that no attribute's name can clash with ours."""
    columns = {name: values[:, index] for index, name in enumerate(attributes)}
    return pl.DataFrame(columns, nan_to_null=True).to_struct("labels")


def label_column(labels: pl.Series, column: int) -> pl.Series:
    """By its place, since Polars takes some names for patterns."""
    return labels.struct.unnest().to_series(column)


def unpack_labels(table: pl.DataFrame, column: str = "labels") -> tuple[NDArray[np.float32], list[str]]:
    """Probabilities [faces, attributes], NaN where unknown, and the attributes' names."""
    labels = table[column].struct.unnest()
    return np.array(labels.to_numpy(), dtype=np.float32, order="C"), labels.columns
