"""Runs each method at each budget and seed. Every step is a stage, so it is resumed and shared like any other."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from apps.compare.tables import write_tables
from apps.pipeline import Pipeline
from apps.stages import Call, Output, Uncounted
from curate import tables
from curate.errors import UserError
from curate.labelled.roles import TRAIN, VALIDATION
from curate.progress import console
from curate.stage import Result
from curate.verdicts.log import VerdictLog
from learn.settings import LabelSettings, TrainSettings

_LABELLED, _POOL = Output("split", "labelled.parquet"), Output("split", "unlabelled.parquet")
_PAPERS_RULE = LabelSettings(method="paper", k=1)
_LABELERS = {
    "cl-pl": _PAPERS_RULE,
    "vcl-pl": _PAPERS_RULE,
    "mixed": _PAPERS_RULE,
    "3-nn": LabelSettings(method="paper", k=3),
    "5-nn": LabelSettings(method="paper", k=5),
    "hard": LabelSettings(method="paper", k=1, hard=True),
    "zscore": LabelSettings(method="paper", k=1, neighbourhood="zscore"),
    "calibrated": LabelSettings(),
}


def compare(workspace: Path | str, overrides: Sequence[str] = ()) -> Path:
    """The folder with the tables, which are written anew after each seed."""
    whole = Pipeline(workspace, overrides)
    settings, scores = whole.settings.compare, []
    if not settings.methods and not settings.variants:
        raise UserError("There is nothing to compare. Name some compare.methods.")
    pipelines = [Pipeline(workspace, [*overrides, f"labels={n}"]) for n in dict.fromkeys(settings.labels)] or [whole]
    splits = [pipeline.run("split")["split"] for pipeline in pipelines]
    with whole.workspace.locked():
        for seed in dict.fromkeys(settings.seeds):
            for pipeline, split in zip(pipelines, splits, strict=True):
                roles = tables.read(split.folder / _LABELLED.name)["role"]
                labels = pipeline.settings.labels or int(roles.is_in([TRAIN, VALIDATION]).sum())
                variants = settings.variants if pipeline is pipelines[0] else ()
                for method in dict.fromkeys([*settings.methods, *variants]):
                    console.print(f"{method}, {labels:,} labels, seed {seed}", style="bold cyan")
                    scored = _Run(pipeline, {"split": split}, seed).scores(method)
                    scores.append(scored.with_columns(method=pl.lit(method), labels=labels, seed=seed))
            if scores:
                write_tables(pl.concat(scores, how="vertical_relaxed"), whole.settings, whole.workspace.comparison)
    return whole.workspace.comparison


@dataclass
class _Run:
    pipeline: Pipeline
    results: dict[str, Result]
    seed: int

    def scores(self, method: str) -> pl.DataFrame:
        weights = self._tuned(method)
        self._stage("score", weights=weights, test=Output("split", "test.parquet"))
        return tables.read(self.results["compare-score"].folder / "scores.parquet")

    def _tuned(self, method: str) -> Output:
        settings = self.pipeline.settings.compare
        start = None if method in ("supervised", "mixed") else self._pretrained(method)
        return self._stage(
            "tune",
            start=start,
            labelled=_LABELLED,
            mixed_with=self._soft_labels(method) if method == "mixed" else None,
            schedule=settings.tuning if start else settings.in_one_step(),
            seed=self.seed,
        )

    def _pretrained(self, method: str) -> Output:
        start = self._pretrained("simclr") if method == "scan" else None
        return self._stage(
            "pretrain",
            method="pseudo_labels" if method in _LABELERS else method,
            start=self._tuned("supervised") if method == "propagation" else start,
            labelled=_LABELLED,
            pool=self._soft_labels(method) if method in _LABELERS else _POOL,
            schedule=self.pipeline.settings.compare.pretraining,
            seed=self.seed,
        )

    def _soft_labels(self, method: str) -> Output:
        settings, device = self.pipeline.settings, Uncounted(self.pipeline.settings.device)
        own = {"backbone": settings.compare.backbone, "variational": method != "cl-pl"}
        teaching = TrainSettings.model_validate({**dict(settings.train), **dict(settings.compare.pretraining), **own})
        train = Call("learn.train:train", labelled=_LABELLED, settings=teaching, seed=self.seed, device=device)
        self.pipeline.ensure("compare-teacher", train, self.results)
        label = Call(
            "learn.label:label",
            teacher=Output("compare-teacher", "teacher.safetensors"),
            labelled=_LABELLED,
            unlabelled=_POOL,
            verdicts=VerdictLog(self.pipeline.workspace).standing().only(),
            places=(),
            settings=_LABELERS[method],
            device=device,
        )
        self.pipeline.ensure("compare-label", label, self.results)
        return Output("compare-label", "labels.parquet")

    def _stage(self, name: str, **arguments: object) -> Output:
        settings = self.pipeline.settings
        common = {"backbone": settings.compare.backbone, "device": Uncounted(settings.device)}
        self.pipeline.ensure(
            f"compare-{name}", Call(f"learn.rivals.stages:{name}", **arguments, **common), self.results
        )
        return Output(f"compare-{name}", "student.safetensors")
