"""The one training loop: a cosine schedule, early stopping, and checkpoints to resume from."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from curate.files import written_atomically
from curate.progress import progress
from learn import team
from learn.backbone import Learner
from learn.settings import Schedule, StoppingSchedule
from learn.step import Stepper

# An epoch passes over a small set several times, so that one schedule suits 100 labels and 100,000.
FEWEST_STEPS_PER_EPOCH = 20
SECONDS_BETWEEN_CHECKPOINTS = 60


@dataclass
class History:
    """The mean training loss of each epoch, and the validation loss at the start and after each."""

    step: int = 0
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        return self.validation.index(min(self.validation))


class Trainer:
    def __init__(self, model: Learner, schedule: Schedule, seed: int, checkpoint: Path) -> None:
        self.model, self.schedule, self.seed, self.checkpoint = model, schedule, seed, checkpoint
        self.stepper = Stepper(model, schedule)
        self.history = History()
        self.best: dict[str, Tensor] = {}
        self.done = 0.0  # The share of the steps.

    def fit(
        self, activity: str, size: int, loss: Callable[[Tensor], Tensor], validate: Callable[[], float] | None = None
    ) -> History:
        """Minimise `loss` over batches of the rows 0..size. With `validate`, end at the best epoch."""
        batch_size = min(self.schedule.batch_size, size)
        per_pass = size // batch_size
        per_epoch = self.schedule.steps or max(per_pass, FEWEST_STEPS_PER_EPOCH)
        steps = self.schedule.epochs * per_epoch
        if team.from_leader(_is_whole(self.checkpoint)):
            self._restore()
        elif validate:
            self._note(validate())
        history, saved_at, batches = self.history, time.monotonic(), None
        with progress(activity, (steps - history.step) * batch_size, "images") as advance:
            while history.step < steps and not self._is_stalled():
                number, position = divmod(history.step, per_pass)
                if batches is None or position == 0:
                    shuffler = torch.Generator().manual_seed(self._seed(number))
                    batches = torch.randperm(size, generator=shuffler).split(batch_size)
                if history.step % per_epoch == 0:
                    history.training.append(0)
                self.done = history.step / steps
                history.training[-1] += self._step(loss, batches[position]) / per_epoch
                history.step += 1
                if validate and history.step % per_epoch == 0:
                    self._note(validate())
                if time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                    saved_at = time.monotonic()
                advance(batch_size)
        self._save()  # A later step of the stage may yet be interrupted.
        self.model.load_state_dict(self.best, strict=False)
        self.model.is_frozen &= not (self.schedule.backbone_rate and history.step)
        return history

    def _seed(self, number: int) -> int:
        return (self.seed * 1_000_003 + number) % 2**32

    def _step(self, loss: Callable[[Tensor], Tensor], rows: Tensor) -> float:
        # Seeded by its number, a step draws the same whether or not the run was resumed.
        torch.manual_seed(self._seed(self.history.step * team.size() + team.rank()))
        share = rows[team.rank() % len(rows) :: team.size()]
        return self.stepper(lambda: loss(share), self.done)

    def _note(self, validation_loss: float) -> None:
        self.history.validation.append(validation_loss)
        if self.history.best_epoch == len(self.history.validation) - 1:
            self.best = {name: weight.detach().clone() for name, weight in self.stepper.trained.items()}

    def _is_stalled(self) -> bool:
        if not isinstance(self.schedule, StoppingSchedule):
            return False
        return len(self.history.validation) - 1 - self.history.best_epoch >= self.schedule.patience

    def _save(self) -> None:
        if team.rank():
            return
        weights = dict(self.model.named_buffers()) | self.stepper.trained
        groups = {"weights": weights, "best": self.best, **self.stepper.optimiser.state_dict()["state"]}
        tensors = {
            f"{group}/{name}": t.detach().cpu().contiguous()
            for group, members in groups.items()
            for name, t in members.items()
        }
        with written_atomically(self.checkpoint) as partial:
            save_file(tensors, partial, {"history": json.dumps(asdict(self.history))})

    def _restore(self) -> None:
        with safe_open(self.checkpoint, "pt") as file:
            self.history = History(**json.loads(file.metadata()["history"]))
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in load_file(self.checkpoint).items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = tensor.clone()
        self.model.load_state_dict(groups.pop("weights"), strict=False)
        self.best = groups.pop("best", {})
        state = {int(index): moments for index, moments in groups.items()}
        self.stepper.optimiser.load_state_dict({**self.stepper.optimiser.state_dict(), "state": state})


def _is_whole(checkpoint: Path) -> bool:
    try:
        with safe_open(checkpoint, "pt"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False
