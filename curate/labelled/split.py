"""The `split` stage: what may be trained on, and what must be held out."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from curate import tables
from curate.dedup.faces import copies_of
from curate.errors import UserError
from curate.faces.align import CROP
from curate.labelled.crops import comparable_name, crop_images, locate_images
from curate.labelled.layout import LabelledSet
from curate.labelled.roles import TEST, TRAIN, UNLABELLED, UNUSED, VALIDATION, WEB, assign_roles
from curate.labelled.table import LabelTable, read_identities, read_label_table, read_partition
from curate.settings import AlignSettings, SplitSettings
from curate.stage import Job, Report

FEWEST = {TRAIN: 10, VALIDATION: 2, TEST: 1}
_ROLE = pl.col("role")


def split(
    job: Job,
    faces: Path,
    labelled: LabelledSet,
    attributes: Sequence[str],
    budget: int | None,
    settings: SplitSettings,
    align: AlignSettings,
) -> Report:
    """Hidden labels are written nowhere, and test labels only into a table that `evaluate` alone reads."""
    table = read_label_table(labelled.table, attributes)
    paths = locate_images(table.files, labelled.folder)
    rows = pl.DataFrame({"file": table.files, "row": range(len(paths))}).with_columns(
        role=pl.Series(_roles(labelled, table, paths, budget, settings), dtype=pl.String)
    )
    used = rows.filter(_ROLE != UNUSED)
    crops = crop_images(job, [path for row in used["row"] if (path := paths[row])], align)
    rows = rows.join(crops.with_columns(used["row"]), on="row", how="left", maintain_order="left")
    rows = tables.drop_where(rows, _ROLE.is_null(), "no_image")
    rows = tables.drop_where(rows, _ROLE == UNUSED, "outside_budget")

    web = tables.read_kept(faces).select("face_id", "photo_id", *CROP, role=pl.lit(WEB))
    rows = _without_leaks(job, pl.concat([rows, web], how="diagonal")).drop("hash", "outline")
    kept = rows.filter(tables.IS_KEPT)
    counts = {role: (kept["role"] == role).sum() for role in (TRAIN, VALIDATION, TEST, UNLABELLED, WEB)}
    report = tables.account(rows, "faces")
    report.notes.append(", ".join(f"{count:,} {role}" for role, count in counts.items()) + ".")
    if any(counts[role] < fewest for role, fewest in FEWEST.items()):
        raise UserError(
            f"Too few labelled faces: {report.notes[0]} Dropped: {report.reasons or 'none'}. "
            f"It takes {', '.join(f'{n} {role}' for role, n in FEWEST.items())}. "
            f"Label more faces, raise `labels`, or check that the images are in {labelled.folder}."
        )

    for name, roles in (("labelled", [TRAIN, VALIDATION]), ("test", [TEST])):
        part = kept.filter(_ROLE.is_in(roles))
        labels = tables.pack_labels(table.labels[part["row"].to_numpy()], table.attributes)
        tables.write(part.select("face_id", "file", "crop", "role", labels), job.folder / f"{name}.parquet")
    unlabelled = kept.filter(_ROLE.is_in([WEB, UNLABELLED])).unique("face_id", maintain_order=True)
    tables.write(unlabelled.select("face_id", "photo_id", "crop", "role"), job.folder / "unlabelled.parquet")
    tables.write(rows.drop("row"), job.folder / "faces.parquet")
    return report


def _roles(
    labelled: LabelledSet, table: LabelTable, paths: Sequence[Path | None], budget: int | None, settings: SplitSettings
) -> list[str | None]:
    """The role of each row that has an image."""
    names = {file: path.name for file, path in zip(table.files, paths, strict=True) if path}

    def by_row(listed: dict[str, str]) -> dict[str, str]:
        """CelebA's lists give bare names, where the label table may give paths."""
        known = {comparable_name(file): value for file, value in listed.items()}
        return {file: value for file, name in names.items() if (value := known.get(comparable_name(name)))}

    official = table.splits or by_row(read_partition(labelled.partition) if labelled.partition else {})
    # Taken for a training face, a row that a cut-off list has lost could be a test face.
    if labelled.partition and not table.splits and (unlisted := [file for file in names if file not in official]):
        raise UserError(f"{labelled.partition} lacks {len(unlisted):,} images, such as {unlisted[0]}. Is it cut off?")
    people = table.people or by_row(read_identities(labelled.identities) if labelled.identities else {})
    labels = table.labels[[path is not None for path in paths]]
    is_celeba = "celeba" in labelled.table.name.lower() or labelled.partition is not None
    roles = iter(assign_roles(list(names), labels, official, people, budget, is_celeba, settings))
    return [next(roles) if path else None for path in paths]


def _without_leaks(job: Job, faces: pl.DataFrame) -> pl.DataFrame:
    """Validation steers training, so it may not copy the test faces either."""
    for held_out in (TEST, VALIDATION):
        kept = faces.filter(tables.IS_KEPT)
        is_exposed = ~_ROLE.is_in([TEST, held_out])
        copies = copies_of(job, kept.filter(is_exposed), kept.filter(held_out == _ROLE))
        is_copy = pl.col("face_id").is_in(copies.implode())
        faces = tables.drop_where(faces, is_exposed & is_copy, f"copy_of_{held_out}_face")
    return faces
