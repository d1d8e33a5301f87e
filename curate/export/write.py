"""Writes a dataset in the chosen format, into a folder that appears only when it is whole."""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from curate import images
from curate.errors import UserError
from curate.export.card import write_card
from curate.export.celeba import write_celeba
from curate.export.dataset import IS_ON_THE_WEB, Dataset, may_share
from curate.export.formats import write_folder, write_manifest, write_webdataset
from curate.files import filled_atomically, require_empty, require_space
from curate.sources.source import MANIFEST
from curate.stage import Report

WITHHELD = "withheld.csv"
USUAL_BYTES_PER_FACE = 15_000
WRITERS: dict[str, Callable[[Dataset, Path], None]] = {
    "folder": write_folder,
    "celeba": write_celeba,
    "webdataset": write_webdataset,
    "manifest": lambda dataset, out: write_manifest(dataset, out / MANIFEST),
}


def write_export(
    dataset: Dataset, out: Path, format: str, share: bool, funnel: Mapping[str, Report], synthetic: bool
) -> Report:
    require_empty(out)
    total, has_pixels = len(dataset.faces), format != "manifest"
    withheld = dataset.where(pl.lit(False))
    sharing = "This copy is for its maker's own use: it may hold faces that must not be passed on."
    if share:
        free = [licence for licence in dataset.faces["licence"].unique() if may_share(licence)]
        # A manifest has no pixels, but a path on this machine is nobody else's business.
        is_shared = pl.col("licence").is_in(free).fill_null(False) if has_pixels else IS_ON_THE_WEB
        dataset, withheld = dataset.where(is_shared), dataset.where(~is_shared & IS_ON_THE_WEB)
        sharing = "This copy holds no pixels that the licences forbid passing on."
        if len(withheld.faces):
            sharing += f" `facewinnow init --source {WITHHELD}` fetches {len(withheld.faces):,} more faces."
    if dataset.faces.is_empty() and withheld.faces.is_empty():
        raise UserError(f"None of the {total:,} faces has a URL or a licence that allows sharing. Leave out --share.")
    if format == "celeba" and dataset.attributes and dataset.faces["labels"].has_nulls():
        raise UserError("CelebA's files cannot hold faces that have no labels yet. Use `facewinnow run` first.")
    require_space(
        out.parent, has_pixels * len(dataset.faces) * USUAL_BYTES_PER_FACE, "The export", "choose another disk"
    )

    for crop in dataset.faces["crop"] if format in ("folder", "webdataset") else ():
        if not images.is_whole_crop(dataset.workspace.root / crop):
            raise images.lost_crop(dataset.workspace.root / crop)

    with filled_atomically(out) as partial:
        WRITERS[format](dataset, partial)
        if len(withheld.faces):
            write_manifest(withheld, partial / WITHHELD)
        write_card(dataset, funnel, sharing, synthetic, partial / "README.md")
    left_out = total - len(dataset.faces)
    return Report("faces", len(dataset.faces), {"not_shareable": left_out} if left_out else {}, [sharing])
