"""What each preset changes in the settings. docs/training.md compares them."""

from typing import Any, Literal

Preset = Literal["fast", "default", "best", "paper"]

# SigLIP's ninth block tells more about attributes than its last, and costs less.
_SIGLIP = {"name": "google/siglip-base-patch16-224", "size": 160, "grid": 5, "depth": 9, "int8": True}
_SIGLIP_TEACHER = {"backbone": _SIGLIP, "epochs": 25, "weight_decay": 2}
_HEADS_ONLY = {"epochs": 20, "patience": 20, "weight_decay": 2}
_TUNED = {"batch_size": 16, "rate": 5e-4, "backbone_rate": 4e-5, "tuned_blocks": 8}

_ALEXNET = {"name": "alexnet", "size": 128, "grid": 0}
_SGD = {"optimiser": "sgd", "rate": 1e-3, "backbone_rate": 1e-3, "weight_decay": 1e-5, "warm_up": 0, "views": "paper"}
_PAPERS_TUNING = {**_SGD, "epochs": 100, "batch_size": 64}
_FROM_SCRATCH = {"batch_size": 512, "rate": 1e-3, "backbone_rate": 1e-3, "weight_decay": 0.05, "views": "paper"}
_SCANS_TUNING = {**_FROM_SCRATCH, "epochs": 50, "backbone_rate": 1e-4}

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {},
    "default": {
        "train": _SIGLIP_TEACHER,
        "finetune": {"backbone": _SIGLIP, "soft": {"epochs": 4}, "true": {**_HEADS_ONLY, "rate": 1.5e-3}},
        "baseline": _HEADS_ONLY,
    },
    "best": {
        "train": _SIGLIP_TEACHER,
        "finetune": {
            "probe": {"epochs": 8},
            "soft": {**_TUNED, "epochs": 2},
            "true": {**_TUNED, "epochs": 2, "rate": 2e-4, "backbone_rate": 1e-5},
            "join_teacher": True,
        },
        "baseline": {**_TUNED, "epochs": 5, "backbone_rate": 2e-5},
    },
    "paper": {
        "train": {**_SGD, "backbone": _ALEXNET, "epochs": 400, "batch_size": 128, "scale": 64, "readout": 0},
        "label": {"method": "paper", "k": 1},
        "targets": {"max_outlier": 1, "discount_outliers": False},
        "finetune": {"backbone": _ALEXNET, "soft": _PAPERS_TUNING, "true": _PAPERS_TUNING, "balance": 0},
        "baseline": _PAPERS_TUNING,
        "cluster": {
            "backbone": {"name": "resnet34", "size": 64, "int8": False},
            "pretrained": False,
            "temperature": 0.5,
            "encoder": {**_FROM_SCRATCH, "epochs": 300},
            "scan": _SCANS_TUNING,
            "self_labelling": _SCANS_TUNING,
        },
        "compare": {
            "backbone": _ALEXNET,
            "pretraining": {**_SGD, "epochs": 100, "steps": 3000, "batch_size": 128},
            "tuning": {**_PAPERS_TUNING, "steps": 0},
        },
    },
}
