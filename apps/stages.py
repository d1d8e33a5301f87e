"""The stages in order, and what each is called with. A stage's arguments are its fingerprint."""

from dataclasses import dataclass
from typing import Any

from apps.settings import Settings
from curate.forgetting import Forgotten
from curate.queries.query_file import QueryFile
from curate.sources.source import Source
from curate.verdicts.log import Kind, VerdictLog, Verdicts
from curate.workspace import Workspace

CURATION = {
    "queries": "Turn attribute names into search queries and their opposites.",
    "search": "List the photos of every source, and show the hits of each query.",
    "fetch": "Download the photos, and retry passing failures.",
    "dedup": "Drop unreadable and small photos, and all but the best of each set of copies.",
    "align": "Find the faces, align them to 128x128, and drop copies.",
}
LEARNING = {
    "split": "Crop and split the labelled faces, and drop copies of held-out ones.",
    "train": "Learn a variational embedding for each attribute.",
    "label": "Give each unlabelled face soft labels. Called by name, it takes in the verdicts so far.",
    "finetune": "Train a classifier on the soft labels, then on the true ones.",
    "baseline": "Train the same classifier on the true labels alone, to compare with.",
    "evaluate": "Score both classifiers on the test faces, and write the report.",
}
STAGES = CURATION | LEARNING
# Called by name, these run again: a service may answer differently, or a download or a crop may have been lost.
REPEATABLE = ("queries", "fetch", "align", "split")


@dataclass(frozen=True)
class Output:
    """A file of an earlier stage: its content counts, and the stage is given its path."""

    stage: str
    name: str


@dataclass(frozen=True)
class Account:
    """What an earlier stage kept and dropped. The stage is given its name and its report."""

    stage: str


@dataclass(frozen=True)
class Uncounted:
    """An argument that changes how the work is done, but not its result."""

    value: object


class Call:
    def __init__(self, function: str, /, **arguments: Any) -> None:
        # Named and not imported, so that `status` needs no heavy library.
        self.function, self.arguments = function, arguments

    @property
    def needs(self) -> set[str]:
        """The stages whose results it is called with."""
        groups = (value if isinstance(value, tuple) else (value,) for value in self.arguments.values())
        return {value.stage for group in groups for value in group if isinstance(value, Output | Account)}


# The tables in which verdicts find their faces.
PLACES = (Output("dedup", "photos.parquet"), Output("align", "faces.parquet"), Output("split", "faces.parquet"))


def _places(verdicts: Verdicts) -> tuple[Output, ...]:
    return PLACES if verdicts else ()


def plan(settings: Settings, workspace: Workspace, retry: bool = False) -> dict[str, Call]:
    sources = tuple(Source.named(name, workspace) for name in settings.sources)
    labelled_set = settings.labelled_set(workspace)
    forgotten = Forgotten.of(workspace)
    device = Uncounted(settings.device)
    labelled = Output("split", "labelled.parquet")
    teacher = Output("train", "teacher.safetensors")
    log = VerdictLog(workspace)
    verdicts, adopted = log.standing(), log.adopted()
    for_training = verdicts.only(Kind.LABEL, Kind.REJECT, Kind.KEEP, Kind.THRESHOLD, Kind.SWITCH)
    partner = teacher if settings.finetune.join_teacher else None
    return {
        "queries": Call(
            "curate.queries.expand:expand",
            attributes=settings.attributes,
            labelled=None if settings.attributes else labelled_set,
            settings=settings.queries,
            look_up=any(source.is_searched() for source in sources),
        ),
        "search": Call(
            "curate.sources.search:search",
            sources=sources,
            query_file=QueryFile(workspace),
            settings=settings.search,
            metadata=Uncounted(settings.metadata),
            limit=settings.limit,
            forgotten=forgotten,
        ),
        "fetch": Call(
            "curate.fetch.download:fetch",
            photos=Output("search", "photos.parquet"),
            settings=Uncounted(settings.fetch),
            retry=Uncounted(retry),
        ),
        "dedup": Call(
            "curate.dedup.photos:dedup",
            photos=Output("fetch", "photos.parquet"),
            settings=settings.dedup,
            forgotten=forgotten,
        ),
        "align": Call(
            "curate.faces.align:align",
            photos=Output("dedup", "photos.parquet"),
            settings=settings.align,
            restored=verdicts.only(Kind.RESTORE),
        ),
        "split": Call(
            "curate.labelled.split:split",
            faces=Output("align", "faces.parquet"),
            labelled=labelled_set,
            attributes=settings.attributes,
            budget=settings.labels,
            settings=settings.split,
            align=settings.align,
        ),
        "train": Call(
            "learn.train:train", labelled=labelled, settings=settings.train, seed=settings.seed, device=device
        ),
        "label": Call(
            "learn.label:label",
            teacher=teacher,
            labelled=labelled,
            unlabelled=Output("split", "unlabelled.parquet"),
            verdicts=adopted,
            places=_places(adopted),
            settings=settings.label,
            device=device,
        ),
        "finetune": Call(
            "learn.finetune:finetune",
            soft_labels=Output("label", "labels.parquet"),
            labelled=labelled,
            teacher=partner,
            verdicts=for_training,
            places=_places(for_training),
            targets=settings.targets,
            settings=settings.finetune,
            seed=settings.seed,
            device=device,
        ),
        "baseline": Call(
            "learn.finetune:baseline",
            labelled=labelled,
            teacher=partner,
            settings=settings.finetune.without_soft_labels(settings.baseline),
            seed=settings.seed,
            device=device,
        ),
        "evaluate": Call(
            "apps.report.stage:evaluate",
            model=Output("finetune", "model.safetensors"),
            baseline=Output("baseline", "model.safetensors"),
            test=Output("split", "test.parquet"),
            soft_labels=Output("label", "labels.parquet"),
            photos=Output("search", "photos.parquet"),
            faces=Output("align", "faces.parquet"),
            histories=tuple(Output(stage, "history.json") for stage in ("train", "finetune", "baseline")),
            funnel=tuple(map(Account, [*CURATION, "split", "label", "finetune"])),
            has_verdicts=bool(for_training),
            synthetic=settings.synthetic,
            device=device,
        ),
    }
