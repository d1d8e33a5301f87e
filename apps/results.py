"""What a workspace has made, as a dataset to export and a model to predict with."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from apps.pipeline import Pipeline, places_of
from apps.stages import CURATION
from apps.summary import SYNTHETIC
from curate import images, tables
from curate.errors import UserError
from curate.export.dataset import Dataset, attribute_columns, rounded
from curate.export.write import write_export
from curate.files import filled_atomically, require_empty, walk_images
from curate.sources import manifest
from curate.sources.source import Source
from curate.spreadsheet import write_csv
from curate.stage import Report, Result
from curate.verdicts.decisions import Reviewed
from curate.verdicts.log import VerdictLog

FACES_TO_CHECK = 8
_COLUMNS = ["file", *tables.BOX]


def web_faces(pipeline: Pipeline, results: dict[str, Result]) -> Dataset:
    """The kept web faces with their soft labels and verdicts. None is a labelled face or a held-out one's copy."""
    faces = tables.read_kept(results["align"].folder / "faces.parquet")
    if "split" in results:
        dropped = tables.read(results["split"].folder / "faces.parquet").filter(~tables.IS_KEPT)
        faces = faces.join(dropped, on="face_id", how="anti", maintain_order="left")
    if "label" in results:
        labels = [tables.read(results["label"].folder / "labels.parquet")]
    else:
        paths = (Source.named(name, pipeline.workspace).path for name in pipeline.settings.sources)
        labels = [manifest.read_faces(file) for path in paths if path and (file := manifest.manifest_of(path))]
    if labels := [table.select("face_id", "labels") for table in labels if "labels" in table]:
        known = pl.concat(labels, how="vertical_relaxed").unique("face_id", keep="first")
        faces = faces.join(known, on="face_id", how="left", maintain_order="left")
    decisions = Reviewed(VerdictLog(pipeline.workspace).standing(), places_of(results)).decisions(faces)
    if "labels" in faces:
        soft, attributes = tables.unpack_labels(faces)
        judged = tables.pack_labels(decisions.over(soft, cannot_tell=0.5), attributes)
        faces = faces.with_columns(
            pl.when(pl.col("labels").is_not_null()).then(judged).alias("labels"),
            is_judged=pl.Series(np.count_nonzero(decisions.answers, axis=1) > 0),
        )
    return Dataset(pipeline.workspace, faces.filter(~decisions.is_rejected))


def export(pipeline: Pipeline, out: Path | str, format: str = "folder", share: bool = False) -> Report:
    if format == "onnx":
        return _export_model(pipeline, Path(out).absolute())
    results = pipeline.require("align")
    funnel = {name: results[name].report for name in CURATION if name in results}
    dataset = web_faces(pipeline, results)
    return write_export(dataset, Path(out).absolute(), format, share, funnel, pipeline.settings.synthetic)


def _export_model(pipeline: Pipeline, out: Path) -> Report:
    from learn.device import pick_device
    from learn.faces import as_batch
    from learn.model import Model
    from learn.onnx_export import export_onnx

    require_empty(out)
    results, cpu = pipeline.require("finetune"), pick_device("cpu")
    model = Model.load(results["finetune"].folder / "model.safetensors", cpu)
    crops = tables.read(results["split"].folder / "labelled.parquet")["crop"].head(FACES_TO_CHECK)
    faces = as_batch([images.load_crop(pipeline.workspace.root / crop) for crop in crops], cpu)
    with filled_atomically(out) as partial:
        difference = export_onnx(model, faces, partial / "model.onnx")
        card = Path(__file__).with_name("model_card.md").read_text(encoding="utf-8")
        (partial / "README.md").write_text(card + pipeline.settings.synthetic * f"\n{SYNTHETIC}\n", encoding="utf-8")
        (partial / "attributes.json").write_text(json.dumps(model.attributes, indent=1))
    note = f"On {len(faces)} faces, its probabilities are within {difference:.0e} of torch's in float32."
    return Report("attributes", len(model.attributes), notes=[note])


def predict(pipeline: Pipeline, paths: Sequence[Path | str], aligned: bool = False) -> pl.DataFrame:
    """A row for each face in the given photos and folders, and one with a `reason` for each photo without."""
    from learn import predict as prediction
    from learn.device import pick_device
    from learn.model import Model

    files: list[Path] = []
    for path in map(Path, paths):
        if not (found := list(map(Path, walk_images(path))) if path.is_dir() else [path] * path.exists()):
            raise UserError(f"{path} {'holds no photos' if path.exists() else 'does not exist'}.")
        files += found
    settings = pipeline.settings
    model = Model.load(
        pipeline.require("finetune")["finetune"].folder / "model.safetensors", pick_device(settings.device)
    )
    return prediction.predict(model, files, settings.align, aligned, settings.workers)


def require_replaceable(out: Path) -> None:
    """Only earlier predictions may be overwritten, so that a slip cannot destroy a photo or a label table."""
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as file:
            if not file.readline(100).startswith(",".join(_COLUMNS).encode()):
                raise UserError(f"{out} exists and holds something other than predictions. Choose another name.")


def write_predictions(predictions: pl.DataFrame, out: Path) -> None:
    """A row for each face."""
    header = [*_COLUMNS, *attribute_columns(predictions["labels"].struct.fields, _COLUMNS)]
    faces = predictions.filter(tables.IS_KEPT).select(*_COLUMNS, "labels").iter_rows()
    write_csv(out, header, ([*face, *map(rounded, labels.values())] for *face, labels in faces))
