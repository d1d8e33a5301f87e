"""The same model and faces in eager float32: eager_predict.py MODEL FOLDER. It runs in the project's environment."""

import sys
from pathlib import Path

import torch

from curate import images
from curate.faces import frame
from learn.faces import as_batch
from learn.model import Model

model, files = Model.load(Path(sys.argv[1]), torch.device("cpu")), sorted(Path(sys.argv[2]).iterdir())
for member in model.members:
    member.backbone.use_float32()
with torch.no_grad():
    for start in range(0, len(files), 32):
        model(as_batch([frame.cut_aligned(images.load(file).pixels) for file in files[start : start + 32]], "cpu"))
