"""The dataset card that goes with every export."""

import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

from curate.export.dataset import Dataset
from curate.stage import Report

_SOURCES = {"yfcc": "YFCC100M", "url": "a list of URLs", "folder": "a folder", "aligned": "aligned faces"}


def write_card(dataset: Dataset, funnel: Mapping[str, Report], sharing: str, synthetic: bool, path: Path) -> None:
    faces = dataset.faces
    summary = f"{len(faces):,} faces from {faces['photo_id'].n_unique():,} photos, made with facewinnow."
    counts = faces.group_by("kind", "licence").len().sort("kind", "licence")
    labels = (
        "**The labels are machine-made.** Each is a model's probability, checked by nobody, except that a face "
        "whose `labelled_by` names a review has one or more verdicts: 1, 0, or 0.5 for unclear. The model learned "
        "from a labelled set whose terms bind them: CelebA's allow non-commercial research only. "
        f"Attributes: {', '.join(map(as_markdown_text, dataset.attributes))}."
    )
    card = Template(Path(__file__).with_name("card.md").read_text(encoding="utf-8")).substitute(
        summary=summary + (" **All of it is synthetic: the faces are drawn.**" if synthetic else ""),
        funnel="\n".join(
            f"| {stage} | {report.read:,} {report.unit} | {report.kept:,} | {report.reasons} |"
            for stage, report in funnel.items()
        ),
        sources="\n".join(
            f"| {_SOURCES[kind]} | {as_markdown_text(licence or 'unknown')} | {count:,} |"
            for kind, licence, count in counts.iter_rows()
        ),
        labels=labels if dataset.attributes else "None. A face's queries are a weak hint, not labels.",
        sharing=sharing,
    )
    path.write_text(card, encoding="utf-8")


def as_markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))
