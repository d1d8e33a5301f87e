"""The list of photos and owners that must stay out of a workspace."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from curate.files import digest, write_bytes
from curate.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Forgotten:
    """Digests of ids, owners and file contents, so that the list itself names nobody."""

    marks: frozenset[str]

    @classmethod
    def of(cls, workspace: Workspace) -> "Forgotten":
        file = workspace.forgotten_file
        return cls(frozenset(file.read_text().split() if file.exists() else ()))

    def add(self, names: Iterable[str], workspace: Workspace) -> "Forgotten":
        more = Forgotten(self.marks.union(map(digest, names)))
        write_bytes(workspace.forgotten_file, "".join(f"{mark}\n" for mark in sorted(more.marks)).encode())
        return more

    def fingerprint(self) -> str:
        return digest(sorted(self.marks))

    def among(self, table: "pl.DataFrame") -> "pl.Series":
        """Which rows of any table speak of something forgotten."""
        import polars as pl

        found = pl.repeat(False, len(table), eager=True)
        for column in {"photo_id", "face_id", "owner", "content"}.intersection(table.columns if self.marks else ()):
            names = [name for name in table[column].drop_nulls().unique() if digest(name) in self.marks]
            found |= table[column].is_in(names).fill_null(False)
        return found

    def strike(self, photos: "pl.DataFrame") -> "pl.DataFrame":
        """Leave nothing of a forgotten photo's row but its id and the reason."""
        import polars as pl

        if not (gone := self.among(photos)).any():
            return photos
        blanked = photos.with_columns(pl.when(~gone).then(pl.exclude("photo_id")))
        return blanked.with_columns(reason=pl.when(gone).then(pl.lit("forgotten")).otherwise("reason"))
