"""What every export format is made from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from curate.progress import progress
from curate.sources.manifest import LABELLED_BY
from curate.tables import BOX, CREDIT, Row
from curate.workspace import Workspace

FACTS = ["source", *BOX, *CREDIT, "face_id", "photo_id", "score", "size", "roll", "yaw", "pitch", "sharpness"]
IS_ON_THE_WEB = pl.col("kind").is_in(["yfcc", "url"])

_FREE_URL = re.compile(r"https?://(www\.)?creativecommons\.org/(licenses/by(-nc)?(-sa)?|publicdomain/\w+)(/.*)?")
_FREE_NAME = re.compile(r"cc0|publicdomain|(cc|creativecommons)?(by|attribution)(nc|noncommercial)?(sa|sharealike)?")


def may_share(licence: str | None) -> bool:
    """A crop is a derivative, so no-derivatives licences forbid passing it on, as do all that we do not know."""
    written = (licence or "").lower()
    name = re.sub(r"[1-4]\.\d|licen[sc]e|international|generic|unported|universal|[\W_]", "", written)
    return bool(_FREE_URL.fullmatch(written) or _FREE_NAME.fullmatch(name))


def attribute_columns(attributes: Sequence[str], taken: Sequence[str]) -> list[str]:
    """An attribute that is called like one of our columns gets a suffix."""
    return [f"{name}_label" if name in taken else name for name in attributes]


@dataclass(frozen=True)
class Dataset:
    """Web faces that were kept, with a `labels` column once there are soft labels."""

    workspace: Workspace
    faces: pl.DataFrame

    @property
    def attributes(self) -> list[str]:
        return self.faces["labels"].struct.fields if "labels" in self.faces else []

    def where(self, condition: pl.Expr | pl.Series) -> "Dataset":
        return replace(self, faces=self.faces.filter(condition))

    def each(self) -> Iterator[Row]:
        with progress("Exporting", len(self.faces), "faces") as advance:
            for face in self.faces.iter_rows(named=True):
                yield face
                advance(1)

    def label_columns(self, others: Sequence[str]) -> list[str]:
        return [LABELLED_BY, *attribute_columns(self.attributes, [*others, LABELLED_BY])] if self.attributes else []

    def label_cells(self, face: Row) -> list[object]:
        if not self.attributes:
            return []
        if not face["labels"]:
            return [None] * (1 + len(self.attributes))
        return ["machine and review" if face.get("is_judged") else "machine", *map(rounded, face["labels"].values())]

    def metadata_columns(self) -> list[str]:
        columns = ["file_name", *FACTS, "queries"]
        return [*columns, *self.label_columns(columns)]

    def metadata(self, face: Row, file_name: str) -> list[object]:
        queries = "; ".join(dict.fromkeys(query["query"] for query in face["queries"] or []))
        return [file_name, *(rounded(face[name]) for name in FACTS), queries, *self.label_cells(face)]


def rounded(value: object) -> object:
    return round(value, 4) if isinstance(value, float) else value
