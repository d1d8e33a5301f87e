"""One step of training: which weights learn, at what rate, and how they move."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from curate.errors import UserError
from learn import team
from learn.backbone import Learner

if TYPE_CHECKING:
    from learn.settings import Schedule

MOMENTUM = 0.9
LONGEST_SGD_GRADIENT = 10


class Stepper:
    def __init__(self, model: Learner, schedule: "Schedule") -> None:
        self.model, self.schedule = model, schedule
        model.backbone.requires_grad_(False)
        if schedule.backbone_rate:
            model.backbone.unfreeze(schedule.tuned_blocks)
        self.trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        alike: dict[tuple[float, float], list[Tensor]] = {}
        for name, weight in self.trained.items():
            rate = schedule.backbone_rate if name.startswith("backbone.") else schedule.rate
            decay = 0 if weight.ndim < 2 or "bias" in name else schedule.weight_decay
            alike.setdefault((rate, decay), []).append(weight)
        self.rates = [rate for rate, _ in alike]
        groups = [{"params": weights, "weight_decay": decay} for (_, decay), weights in alike.items()]
        self.optimiser = (
            torch.optim.SGD(groups, momentum=MOMENTUM, fused=True)
            if schedule.optimiser == "sgd"
            else torch.optim.AdamW(groups, fused=True)
        )

    def __call__(self, loss: Callable[[], Tensor], done: float) -> float:
        """`done` is the share of the schedule that has passed."""
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * _warmed_cosine(done, self.schedule.warm_up)
        self.model.train()
        self.optimiser.zero_grad()
        try:
            (value := loss()).backward()
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU's memory is too small for this step. Lower its `batch_size`.") from error
        team.average([value := value.detach(), *(w.grad for w in self.trained.values() if w.grad is not None)])
        if self.schedule.optimiser == "sgd":  # Unlike AdamW's, its steps have no bound of their own.
            torch.nn.utils.clip_grad_norm_(self.trained.values(), LONGEST_SGD_GRADIENT)
        self.optimiser.step()
        if not math.isfinite(number := value.item()):
            raise UserError(f"The loss became {number}, {done:.0%} into training. Lower `rate` or `backbone_rate`.")
        return number


def _warmed_cosine(done: float, warm_up: float) -> float:
    if done < warm_up:
        return 0.04 + 0.96 * done / warm_up
    return math.cos((done - warm_up) / (1 - warm_up) * math.pi / 2) ** 2
