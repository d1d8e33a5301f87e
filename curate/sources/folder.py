"""A folder of photos, or of faces that are aligned already."""

from pathlib import Path

import polars as pl

from curate.files import digest, stamp, walk_images


def list_folder(folder: Path, aligned: bool) -> pl.DataFrame:
    rows = []
    for entry in walk_images(folder):
        # Tables hold UTF-8, so a name in another encoding could never be opened again.
        printable = entry.path.encode(errors="replace").decode()
        rows.append((printable, stamp(entry), None if printable == entry.path else "bad_file_name"))
    # In the order of a hash, a pilot samples every subfolder.
    rows.sort(key=lambda row: digest(row[0].removeprefix(str(folder))))
    table = pl.DataFrame(rows, schema=dict.fromkeys(["source", "stamp", "reason"], pl.String), orient="row")
    return table.with_columns(kind=pl.lit("aligned" if aligned else "folder"))
