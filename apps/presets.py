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
    },
}
