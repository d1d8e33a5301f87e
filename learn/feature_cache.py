"""A frozen backbone's tokens, kept so that each face passes through it once."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

FILE = "features.sqlite"


class FeatureCache:
    def __init__(self, folder: Path) -> None:
        try:
            self.database = _opened(folder / FILE)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:  # It has been cut off, and holds nothing that cannot be computed again.
            (folder / FILE).unlink()
            self.database = _opened(folder / FILE)

    def missing(self, crops: Sequence[str], mirrored: bool) -> list[str]:
        known = {crop for (crop,) in self.database.execute("select crop from tokens where mirrored = ?", [mirrored])}
        return [crop for crop in dict.fromkeys(crops) if crop not in known]

    def put(self, crops: Sequence[str], mirrored: bool, tokens: NDArray[np.float16]) -> None:
        rows = [
            (crop, mirrored, PurePosixPath(crop).stem, row.tobytes()) for crop, row in zip(crops, tokens, strict=True)
        ]
        with self.database:
            self.database.executemany("insert or replace into tokens values (?, ?, ?, ?)", rows)

    def get(self, crops: Sequence[str], mirrored: bool) -> NDArray[np.float16]:
        """[faces, tokens * channels]"""
        query = "select tokens from tokens where crop = ? and mirrored = ?"
        blobs = [self.database.execute(query, [crop, mirrored]).fetchone()[0] for crop in crops]
        return np.frombuffer(bytearray().join(blobs), dtype=np.float16).reshape(len(crops), -1)

    def forget(self, face_ids: Iterable[str]) -> None:
        with closing(self.database), self.database:
            self.database.execute("pragma secure_delete = on")
            self.database.execute("create temp table gone (face_id)")
            self.database.executemany("insert into gone values (?)", [[face_id] for face_id in face_ids])
            self.database.execute("delete from tokens where face_id in gone")


def _opened(file: Path) -> sqlite3.Connection:
    database = sqlite3.connect(file, timeout=60)
    database.execute(
        "create table if not exists tokens (crop, mirrored, face_id, tokens, primary key (crop, mirrored))"
    )
    return database
