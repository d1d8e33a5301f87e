"""Small inputs and workspaces for tests."""

import csv
from random import Random

from apps.demo.drawing import draw_photo
from apps.demo.web import as_jpeg, random_attributes
from apps.init import write_settings
from apps.pipeline import Pipeline
from apps.settings import merged
from curate import tables
from curate.workspace import Workspace


def photo(seed):
    random = Random(seed)
    return draw_photo(random, random_attributes(random))


def jpeg(seed):
    return as_jpeg(photo(seed))


def photo_folder(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (folder / f"{seed}.jpg").write_bytes(jpeg(seed))
    return folder


def tiny_siglip(folder):
    """An untrained SigLIP, saved as the hub has them."""
    from transformers import SiglipConfig, SiglipModel

    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    SiglipModel(SiglipConfig(text_config=tower, vision_config={**tower, "image_size": 64})).save_pretrained(folder)
    return folder


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def write_metadata(path, rows):
    return write_lines(path, ("\t".join(row.values()) for row in rows))


def pipeline(root, *sources, server=None, **settings):
    """A workspace that needs no model file, and knows no server but the test's own."""
    offline = {
        "sources": [str(source) for source in sources],
        "preset": "fast",
        "workers": 1,
        "align": {"detector": "cascade"},
        "queries": {"conceptnet": "", "wiktionary": ""},
        "metadata": {"folder": "metadata", "url": f"{server.url}/metadata.sql" if server else ""},
        "fetch": {
            "commons_url": f"{server.url}/commons" if server else "",
            "flickr_url": f"{server.url}/flickr" if server else "",
            "backoff_seconds": 0.01,
        },
    }
    write_settings(Workspace(root), merged(offline, settings))
    return Pipeline(root)


def table_of(results, stage):
    name = "faces" if stage in ("align", "split") else "photos"
    return tables.read(results[stage].folder / f"{name}.parquet")


def reasons_by_name(results, stage):
    rows = table_of(results, stage).select("source", "reason").iter_rows()
    return {source.rpartition("/")[2]: reason for source, reason in rows}


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
