"""The catalogue as a FiftyOne dataset, and the verdicts as its chips."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import fiftyone as fo
import numpy as np
import polars as pl
from bson import ObjectId
from fiftyone.core.odm import DatasetSampleDocument
from pymongo import IndexModel

from apps.review.catalogue import CLUSTER, DROPPED, LAYOUT, MEASURES, ORIGIN, POOL, START_VIEW
from apps.review.desk import Desk
from curate import tables
from curate.progress import progress
from curate.verdicts.decisions import CANNOT_TELL, NO, YES, Rows
from curate.verdicts.log import Kind

PANEL = "facewinnow_review"
# MongoDB allows 64 indexes on a collection, and FiftyOne takes a few.
MOST_INDEXED = 51
_INDEXED = ("set", "cluster", "outlier", "group", "queries", "licence")
_NUMBERS = ("outlier", *MEASURES)
_TEXTS = ("set", "reason", "group", "face_id", *ORIGIN)
_WORDS = {YES: "yes", NO: "no", CANNOT_TELL: "cannot tell"}
_STATUS = {1: "rejected", 2: "restored"}
_BATCH = 5000


def field_names(attributes: Sequence[str]) -> list[str]:
    """FiftyOne's names may hold no dot, start with no underscore, and be none of its own."""
    taken = {*dir(fo.Sample), *dir(DatasetSampleDocument), *dir(fo.DynamicEmbeddedDocument), *_NUMBERS, *_TEXTS}
    taken |= {"objects", "queries", "photo", "box", "status", "verdict", "given", *CLUSTER}
    names = []
    for attribute in attributes:
        name = re.sub(r"[\W_]+", "_", attribute).strip("_")
        while name in taken or not name:
            name = f"{name or 'attribute'}_label"
        taken.add(name)
        names.append(name)
    return names


def sample_ids(rows: Iterable[int]) -> list[str]:
    """A sample's id is its row, so neither needs looking up."""
    return [f"{row + 1:024x}" for row in rows]


def rows_of(ids: Iterable[object]) -> Rows:
    return np.array([int(str(sample), 16) - 1 for sample in ids], dtype=np.int64)


def build_dataset(name: str, desk: Desk) -> fo.Dataset:
    dataset, fields = fo.Dataset(name, overwrite=True), field_names(desk.attributes)
    dataset.media_type = "image"
    _declare(dataset, fields)
    # Sample objects would cost twenty times as much as the documents that they become.
    now, collection = datetime.now(UTC), dataset._sample_collection
    common = {"_media_type": "image", "_dataset_id": dataset._doc.id, "tags": []}
    common |= {"created_at": now, "last_modified_at": now}
    with progress("Loading faces", len(desk.faces), "faces") as advance:
        for start in range(0, len(desk.faces), _BATCH):
            documents = _documents(desk, start, fields)
            collection.insert_many([document | common for document in documents], ordered=False)
            advance(len(documents))
    # Built in one call, the indexes share one pass over the documents.
    collection.create_indexes([IndexModel(field) for field in (*_INDEXED, *fields[:MOST_INDEXED])])
    _arrange(dataset, fields)
    dataset.info = {"complete": True, "shown": []}
    dataset.save()
    return dataset


def _declare(dataset: fo.Dataset, fields: Sequence[str]) -> None:
    """Each confidence is a plain number: it gets a slider, and unlike a label it draws nothing on the face."""
    schema = {field: fo.FloatField() for field in (*fields, *_NUMBERS)}
    schema |= {field: fo.IntField() for field in CLUSTER}
    schema |= {field: fo.StringField() for field in (*_TEXTS, "photo", "status")}
    schema |= {"queries": fo.ListField(fo.StringField()), "box": fo.EmbeddedDocumentField(fo.Detection)}
    parents = ("verdict", "given")
    schema |= {parent: fo.EmbeddedDocumentField(fo.DynamicEmbeddedDocument) for parent in parents}
    for level in (schema, {f"{parent}.{field}": fo.StringField() for parent in parents for field in fields}):
        dataset._sample_doc_cls.merge_field_schema(level)
    dataset.reload()


def _documents(desk: Desk, start: int, fields: Sequence[str]) -> list[dict[str, Any]]:
    faces, located = desk.faces.slice(start, _BATCH), partial(tables.located, desk.workspace)
    is_pool = pl.col("set") == POOL
    documents = faces.select(
        *_TEXTS,
        *CLUSTER,
        pl.col(_NUMBERS).cast(pl.Float64).round(3),
        *(
            pl.when(is_pool).then(tables.label_column(faces["labels"], column).alias(field).cast(float).round(5))
            for column, field in enumerate(fields)
        ),
        filepath=located(pl.coalesce("crop", "file")),
        photo=located(pl.coalesce("file", "crop")),
        queries=pl.col("queries").list.eval(pl.element().struct["query"]).list.unique(maintain_order=True),
        _rand=pl.Series(np.random.default_rng(start).uniform(0.999, 1, len(faces))),
    ).to_dicts()
    for document, sample in zip(documents, sample_ids(range(start, start + len(faces))), strict=True):
        document["_id"] = ObjectId(sample)
    for face in faces.with_row_index().filter(~is_pool).iter_rows(named=True):
        document = documents[face["index"]]
        for field in fields:
            del document[field]
        if face["set"] != DROPPED:
            given = (None if label is None else f"given {'yes' if label else 'no'}" for label in face["given"].values())
            document["given"] = {"_cls": "DynamicEmbeddedDocument", **dict(zip(fields, given, strict=True))}
        elif face["face_id"] and not face["crop"]:  # It is shown in its photo.
            box = [face["left"], face["top"], face["right"] - face["left"], face["bottom"] - face["top"]]
            document["box"] = {"_cls": "Detection", "_id": document["_id"], "tags": [], "bounding_box": box}
    return documents


def _arrange(dataset: fo.Dataset, fields: Sequence[str]) -> None:
    shown = {"filter by": ["outlier", "queries", "licence"], "confidence": list(fields)}
    folded = {
        "face": [*MEASURES, "face_id", "set", "status", "reason", "group", *CLUSTER, "box"],
        "origin": ["source", "owner", "photo_id", "photo"],
        **{parent: [f"{parent}.{field}" for field in fields] for parent in ("verdict", "given")},
    }
    config = dataset.app_config
    config.sidebar_groups = [
        fo.SidebarGroupDocument(name=group, paths=paths, expanded=group in shown)
        for group, paths in (shown | folded).items()
        if paths
    ] + [fo.SidebarGroupDocument(name=group, paths=[], expanded=False) for group in ("tags", "metadata", "primitives")]
    config.media_fields = ["filepath", "photo"]
    config.active_fields = fo.core.odm.dataset.ActiveFields(paths=chips(None), exclude=False)
    dataset.save()
    dataset.save_view(START_VIEW, dataset.match({"set": POOL}))
    panels = fo.Panel(type="Samples", pinned=True), fo.Panel(type=PANEL)
    grid, panel = (fo.Space(children=[each], active_child=each.component_id) for each in panels)
    dataset.save_workspace(LAYOUT, fo.Space(children=[grid, panel], orientation="horizontal", sizes=[0.54, 0.46]))


def chips(field: str | None) -> list[str]:
    """What is written on the faces. Faces that were kept and have no verdict show nothing."""
    return ["status", "reason", "box", *([f"verdict.{field}", f"given.{field}"] if field else [])]


class Chips:
    """Keeps the dataset's copy of the verdicts in step with the desk."""

    def __init__(self, dataset: fo.Dataset, desk: Desk) -> None:
        self.dataset, self.desk = dataset, desk
        self.paths = ["status", *(f"verdict.{field}" for field in field_names(desk.attributes))]
        self.shown = self._codes()
        if dataset.info["shown"] != self._stamp():  # As after a kill between the verdict and its chip.
            dataset._sample_collection.update_many({}, {"$unset": {"status": "", "verdict": ""}})
            self.shown = [np.zeros_like(codes) for codes in self.shown]
            self.update()

    def update(self) -> None:
        latest = self._codes()
        for path, before, now in zip(self.paths, self.shown, latest, strict=True):
            changed = np.flatnonzero(before != now)
            for code in np.unique(now[changed]).tolist():
                word, rows = (_STATUS if path == "status" else _WORDS).get(code), changed[now[changed] == code]
                for start in range(0, len(rows), 50_000):
                    ids = list(map(ObjectId, sample_ids(rows[start : start + 50_000].tolist())))
                    self.dataset._sample_collection.update_many({"_id": {"$in": ids}}, {"$set": {path: word}})
        self.shown = latest
        self.dataset.reload()
        self.dataset.info["shown"] = self._stamp()
        self.dataset.save()

    def _codes(self) -> list[Any]:
        decisions = self.desk.decisions
        is_waiting = decisions.is_restored & (self.desk.faces["set"] == DROPPED).to_numpy()
        return [np.where(decisions.is_rejected, 1, 2 * is_waiting), *decisions.answers.T]

    def _stamp(self) -> list[float]:
        return [action.time for action in self.desk.actions if action.faces and action.kind != Kind.AUDIT]
