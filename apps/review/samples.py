"""The web faces as a FiftyOne dataset."""

import re
from collections.abc import Sequence

import fiftyone as fo
import polars as pl
from fiftyone.core.odm import DatasetSampleDocument

from curate.faces.frame import SIDE
from curate.progress import progress

# MongoDB allows 64 indexes on a collection, and FiftyOne takes a few.
MOST_INDEXED = 56
GROUPS = {
    "face": {**dict.fromkeys(["score", "size", "yaw", "sharpness"], "FloatField"), "face_id": "StringField"},
    "photo": dict.fromkeys(["source", "licence", "owner", "photo_id"], "StringField"),
}


def field_names(attributes: Sequence[str]) -> list[str]:
    """FiftyOne's names may hold no dot, start with no underscore, and be none of its own."""
    taken = {*dir(fo.Sample), *dir(DatasetSampleDocument), "objects", "queries"}
    taken.update(*GROUPS.values())
    names = []
    for attribute in attributes:
        name = re.sub(r"[\W_]+", "_", attribute).strip("_")
        while name in taken or not name:
            name = f"{name or 'attribute'}_label"
        taken.add(name)
        names.append(name)
    return names


def build_dataset(name: str, faces: pl.DataFrame) -> fo.Dataset:
    """Each confidence is a plain number: it gets a slider, and unlike a label it draws nothing on the face."""
    attributes = field_names(faces["labels"].struct.fields if "labels" in faces else [])
    facts = {field: kind for group in GROUPS.values() for field, kind in group.items()}
    dataset = fo.Dataset(name, overwrite=True)
    dataset.media_type = "image"
    for field, kind in (dict.fromkeys(attributes, "FloatField") | facts).items():
        dataset.add_sample_field(field, getattr(fo, kind))
    dataset.add_sample_field("queries", fo.ListField, subfield=fo.StringField)

    with progress("Loading faces", len(faces), "faces") as advance:
        for part in faces.iter_slices(2000):
            samples = [
                fo.Sample(
                    face["filepath"],
                    metadata=fo.ImageMetadata(width=SIDE, height=SIDE),
                    queries=[query["query"] for query in face["queries"] or []],
                    **{field: face[field] for field in facts},
                    **dict(zip(attributes, (face.get("labels") or {}).values(), strict=False)),
                )
                for face in part.iter_rows(named=True)
            ]
            dataset.add_samples(samples, expand_schema=False, validate=False, progress=False)
            advance(len(part))
    for field in attributes[:MOST_INDEXED]:
        dataset.create_index(field)

    groups = {"confidence": attributes, "face": list(GROUPS["face"]), "photo": ["queries", *GROUPS["photo"]]}
    dataset.app_config.sidebar_groups = [
        fo.SidebarGroupDocument(name=group, paths=paths, expanded=True) for group, paths in groups.items() if paths
    ] + [fo.SidebarGroupDocument(name=group, paths=[], expanded=False) for group in ("tags", "metadata", "primitives")]
    dataset.info["complete"] = True
    dataset.save()
    return dataset
