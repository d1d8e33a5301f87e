"""Removes photos or their owners from all of a workspace, and keeps them out."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from curate import tables
from curate.errors import UserError
from curate.files import fanned_out, remove_leftovers
from curate.forgetting import Forgotten
from curate.stage import Report, Result
from curate.verdicts.log import VerdictLog
from curate.workspace import Workspace
from curate.yfcc.search import Found
from learn import feature_cache

_NAMES = ("photo_id", "face_id", "source", "page_url", "owner")
# Rows that share one of these show the same picture.
_LINKS = ("photo_id", "content", "photo_group", "face_group")
_FLICKR_OWNER = re.compile(r"\d+@N\d+")


def forget(workspace: Workspace, names: Sequence[str]) -> Report:
    """`names` are ids of photos, faces or owners, Flickr's photo ids, URLs or paths. Known copies go too."""
    workspace.read_settings()
    with workspace.locked(), workspace.locked("review"):
        known = _all_rows(workspace)
        rows = _with_copies(known, pl.concat(_named(known, name) for name in names))
        owners = [name for name in names if name in known["owner"] or _FLICKR_OWNER.fullmatch(name)]
        photo_ids, face_ids, contents = (
            rows[column].drop_nulls().unique() for column in ("photo_id", "face_id", "content")
        )
        forgotten = Forgotten.of(workspace).add([*owners, *photo_ids, *face_ids, *contents], workspace)

        for folder in (workspace.review, workspace.stages / "cluster"):  # The latter has a sheet of faces.
            shutil.rmtree(folder, ignore_errors=True)
        VerdictLog(workspace).forget([*photo_ids, *face_ids, *contents])
        for report in workspace.stages.glob("evaluate/*/report.html"):  # It holds pictures of faces.
            report.unlink()
        for photo_id in photo_ids:
            workspace.download_of(photo_id).unlink(missing_ok=True)
        remove_leftovers(workspace.root)
        _scrub_stores(workspace, forgotten, face_ids.to_list())
        for folder in workspace.stages.glob("*/*/"):
            result = Result.load(folder)
            changed = [file for file in folder.glob("*.parquet") if _scrub(file, forgotten, keep_rows=True)]
            if changed and result:
                result.update()
    notes = ["Your own source folders and earlier exports are untouched."]
    if (workspace.stages / "finetune").exists():
        notes.append("Trained models have seen these faces: `run` trains anew, and `prune` then deletes the old ones.")
    return Report("photos", len(photo_ids), notes=notes)


def _all_rows(workspace: Workspace) -> pl.DataFrame:
    schema = dict.fromkeys([*_NAMES, *_LINKS], pl.String)
    # An interrupted stage has left no table, but its crops are in the store.
    places = ("stages/search/*", "stages/dedup/*", "stages/align/*", "store/photo-facts-*", "store/faces-*")
    files = [file for place in places for file in workspace.root.glob(f"{place}/*.parquet") if tables.is_whole(file)]
    parts = [tables.conform(tables.read(file), schema) for file in files]
    return pl.concat([pl.DataFrame(schema=schema), *parts]).unique()


def _named(known: pl.DataFrame, name: str) -> pl.DataFrame:
    is_named = pl.any_horizontal(pl.col(_NAMES) == name) | (pl.col("source") == str(Path(name).absolute()))
    flickr_id = pl.col("source").str.extract(r"flickr\.com/\d+/(\d+)_")
    rows = known.filter(is_named | (flickr_id == name))
    if rows.is_empty() and not _FLICKR_OWNER.fullmatch(name):
        raise UserError(f'No photo, face or owner is called "{name}" here, so nothing was forgotten.')
    return rows


def _with_copies(known: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """A copy that was dropped would otherwise take the place of the forgotten photo."""
    size = -1
    while len(rows) != size:
        size = len(rows)
        rows = known.filter(pl.any_horizontal(pl.col(link).is_in(rows[link].drop_nulls().implode()) for link in _LINKS))
    return rows


def _scrub_stores(workspace: Workspace, forgotten: Forgotten, face_ids: Sequence[str]) -> None:
    for file in workspace.store.glob("*/*.parquet"):
        if file.parent.name.startswith("hits-") and tables.is_whole(file):
            Found.load(file).without(forgotten).save(file)
        else:
            _scrub(file, forgotten, keep_rows=False)
    for store in workspace.store.glob("faces-*"):
        for face_id in face_ids:
            fanned_out(store, f"{face_id}.jpg").unlink(missing_ok=True)
    for file in workspace.store.glob(f"*/{feature_cache.FILE}"):
        feature_cache.FeatureCache(file.parent).forget(face_ids)


def _scrub(file: Path, forgotten: Forgotten, keep_rows: bool) -> bool:
    """Whether the table held anything forgotten. With `keep_rows`, it still accounts for each photo."""
    if not tables.is_whole(file):  # Its stage will run again.
        file.unlink()
        return False
    table = tables.read(file)
    if not (gone := forgotten.among(table)).any():
        return False
    tables.write(forgotten.strike(table) if keep_rows and "reason" in table else table.filter(~gone), file)
    return True
