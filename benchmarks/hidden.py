"""The labels that the standard run hides from the product."""

import polars as pl

from curate import tables
from curate.labelled.layout import LabelledSet
from curate.labelled.table import read_label_table

TUNING, SCORING, ALL = (1628, 5000), (5001, 9000), (1628, 9000)


def hidden_faces(results, celeba, numbers):
    """`face_id`, `crop` and true `labels` of the unlabelled CelebA images with these numbers."""
    truth = read_label_table(LabelledSet(celeba).table)
    labels = pl.DataFrame({"file": truth.files}).with_columns(tables.pack_labels(truth.labels, truth.attributes))
    faces = tables.read_kept(results["split"].folder / "faces.parquet").filter(role="unlabelled")
    faces = faces.filter(pl.col("file").str.head(6).cast(int).is_between(*numbers)).unique(
        "face_id", maintain_order=True
    )
    return faces.join(labels, on="file", maintain_order="left").select("face_id", "crop", "labels")
