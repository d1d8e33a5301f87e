"""The demo at its smallest, with an untrained backbone of one block: the whole pipeline in a few seconds."""

import timm
import torch
from safetensors.torch import save_file

from apps.demo.web import MiniatureWeb, write_labelled
from apps.settings import merged
from tests.making import pipeline

BACKBONE = {"name": "test_vit", "file": "synthetic/vit.safetensors", "size": 32, "grid": 2, "depth": 1}
SHORT = {"epochs": 2, "steps": 5, "batch_size": 8}


def small_pipeline(root, server, faces=20, **settings):
    """Its photos are served by `server`."""
    web = MiniatureWeb.generate(faces)
    server.routes |= web.files
    write_labelled(root / "synthetic/labelled", 40)
    web.write_metadata(root / "synthetic/yfcc100m_dataset.bz2")
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), root / BACKBONE["file"])
    small = {
        "labelled": "synthetic/labelled/labels.csv",
        "synthetic": True,
        "train": {"backbone": BACKBONE, "dimensions": 16, **SHORT},
        "finetune": {"backbone": BACKBONE, "soft": SHORT, "true": SHORT},
        "baseline": SHORT,
        "cluster": {"backbone": BACKBONE, "dimensions": 16, "encoder": SHORT, "scan": SHORT, "self_labelling": SHORT},
        "compare": {"backbone": BACKBONE, "pretraining": SHORT, "tuning": SHORT},
    }
    return pipeline(root, "synthetic/yfcc100m_dataset.bz2", server=server, **merged(small, settings))


def digests(results):
    """Of the tables and the weights."""
    return {
        (stage, name): digest
        for stage, result in results.items()
        for name, digest in result.digests.items()
        if name.endswith((".parquet", ".safetensors", ".csv"))
    }
