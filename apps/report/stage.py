"""The `evaluate` stage: scores on the test faces, and one page that tells the whole run."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from apps.report import pictures
from apps.summary import SYNTHETIC
from curate import tables
from curate.files import write_bytes
from curate.labelled.roles import WEB
from curate.stage import Job, Report
from learn import evaluate as scoring
from learn import metrics
from learn.evaluate import Evaluation

FILE = "report.html"
FACES_IN_A_STRIP = 5
FEWEST_IN_A_SUBGROUP = 10


def evaluate(
    job: Job,
    model: Path,
    baseline: Path,
    test: Path,
    soft_labels: Path,
    photos: Path,
    faces: Path,
    histories: Sequence[Path],
    funnel: Sequence[tuple[str, Report]],
    has_verdicts: bool,
    synthetic: bool,
    device: str,
) -> Report:
    tested = scoring.evaluate(job, model, baseline, test, device)
    pool = tables.read(soft_labels)
    finding = conclusion(tested, pool["role"], has_verdicts)
    models = {"final model": tested.predicted, "labels alone": tested.baseline}
    scores = dict(zip(models, (tested.scores, tested.baseline_scores), strict=True))
    means = {name: metrics.means(scores[name]) | metrics.trust(given, tested.labels) for name, given in models.items()}
    share = pl.col("positives") / pl.col("faces")
    majority = tested.scores.select(pl.max_horizontal(share, 1 - share).fill_nan(None).mean()).item()
    subgroups = metrics.by_subgroup(tested.predicted, tested.labels, tested.attributes).drop_nulls("wrong")
    web = pool.with_columns(path=tables.located(job.workspace, pl.col("crop"))).filter(role=WEB)

    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["shown"] = lambda value, form: format(value, form) if value == value and value is not None else ""
    page = pages.get_template(FILE).render(
        warning=SYNTHETIC if synthetic else "",
        finding=finding,
        faces=len(tested.labels),
        means=means,
        majority=majority,
        funnel=funnel,
        queries=_yield_of_queries(photos, faces).to_dicts(),
        attributes=list(_attributes(tested, web)),
        outliers=pictures.strip(_paths(web.filter(pl.col("outlier") > 0).top_k(15, by="outlier"))),
        reliability=pictures.reliability_chart(
            {name: metrics.reliability(given, tested.labels) for name, given in models.items()}
        ),
        curves=dict(_curves(histories)),
        subgroups=subgroups.filter(pl.col("faces") >= FEWEST_IN_A_SUBGROUP).sort(-pl.col("wrong")).to_dicts(),
    )
    write_bytes(job.folder / FILE, page.encode())
    notes = [finding, f"The report is {job.workspace.relative(job.folder / FILE)}."]
    return Report("faces", len(tested.labels), notes=notes, metrics=metrics.means(tested.scores))


def conclusion(tested: Evaluation, roles: pl.Series, has_verdicts: bool = False) -> str:
    """Whether the unlabelled faces, which have these `roles`, made the model more accurate."""
    gain, margin = metrics.gain(tested.predicted, tested.baseline, tested.labels)
    web = int((roles == WEB).sum())
    data = "The web data" if web == len(roles) else "The web data and the other unlabelled faces"
    data += ", with the verdicts," * has_verdicts
    effect = "helped" if gain > margin else "did not help, but did harm" if gain < -margin else "did not help"
    text = f"{data} {effect}: accuracy is {100 * gain:+.2f} ± {100 * margin:.2f} points from the labels alone."
    if web < len(roles) and gain > margin:
        text += f" Only {web:,} of the {len(roles):,} are from the web: split.use_unlabelled = false tests those alone."
    return text


def _yield_of_queries(photos: Path, faces: Path) -> pl.DataFrame:
    def counted(path: Path, name: str) -> pl.DataFrame:
        query = pl.col("queries").list.eval(pl.element().struct["query"]).list.unique().explode().alias("query")
        kept = tables.read(path, ["queries", "reason"]).filter(tables.IS_KEPT)
        return kept.select(query).drop_nulls().group_by("query").len(name)

    both = counted(photos, "photos").join(counted(faces, "faces"), on="query", how="left")
    return both.fill_null(0).sort("faces", "query", descending=[True, False])


def _attributes(tested: Evaluation, web: pl.DataFrame) -> Iterator[dict[str, Any]]:
    for column, name in enumerate(tested.attributes):
        faces = web.select("path", soft=tables.label_column(web["labels"], column).alias("soft")).drop_nulls()
        soft = pl.col("soft")
        samples = (
            faces.filter(soft > 0.5).top_k(FACES_IN_A_STRIP, by=soft),
            faces.bottom_k(FACES_IN_A_STRIP, by=(soft - 0.5).abs()),
            faces.filter(soft < 0.5).bottom_k(FACES_IN_A_STRIP, by=soft),
        )
        bands = metrics.reliability(tested.predicted[:, column], tested.labels[:, column], bins=5)
        yield {
            "name": name,
            "scores": tested.scores.row(column, named=True),
            "baseline": tested.baseline_scores.row(column, named=True),
            "reliability": bands.select("predicted", "observed").rows(),
            "strips": [pictures.strip(_paths(sample)) for sample in samples],
        }


def _paths(faces: pl.DataFrame) -> list[Path]:
    return [Path(path) for path in faces["path"]]


def _curves(histories: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for path in histories:
        for step, history in json.loads(path.read_bytes()).items():
            yield f"{path.parents[1].name}: {step}", pictures.loss_chart(history["training"], history["validation"])
