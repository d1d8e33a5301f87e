"""The final model as an ONNX file, checked against torch."""

import json
import logging
import warnings
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor

from curate.errors import UserError
from learn.model import Model

TOLERANCE = 1e-3


@torch.no_grad()
def export_onnx(model: Model, faces: Tensor, path: Path) -> float:
    """Write `model`, which must be on the CPU, and return how far its outputs for `faces` are from torch's."""
    for member in model.members:
        member.backbone.use_float32()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # They are about torch's own internals.
        program = torch.onnx.export(
            model,
            (faces[:2].contiguous(),),
            input_names=["faces"],
            output_names=["probabilities"],
            dynamic_shapes=[{0: "batch"}],
            verbose=False,
        )
    assert program
    program.model.metadata_props["attributes"] = json.dumps(model.attributes)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces would give away this machine's paths.
    program.save(path)

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    # Other batch sizes than the example's show whether that size was baked in.
    outputs = [session.run(None, {"faces": part.contiguous().numpy()})[0] for part in (faces[:1], faces[1:])]
    difference = float((torch.cat(list(map(torch.from_numpy, outputs))) - model(faces)).abs().max())
    if not difference <= TOLERANCE:
        raise UserError(f"The ONNX model's probabilities differ from torch's by {difference:.4f}, so it was not kept.")
    return difference
