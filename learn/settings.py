"""Settings of the learning stages. docs/settings.md explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from curate.files import named_stamp
from curate.settings import Section, Share

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class BackboneSettings(Section):
    name: str = "vit_small_patch14_dinov2.lvd142m"
    file: str = ""
    size: Annotated[int, Field(ge=32, le=512)] = 126
    grid: Annotated[int, Field(ge=0, le=16)] = 4
    depth: NonNegativeInt = 0
    int8: bool = False

    @field_validator("file")
    @classmethod
    def _located(cls, file: str, info: ValidationInfo) -> str:
        return str(info.context.locate(file)) if file and info.context else file

    @property
    def is_siglip(self) -> bool:
        """timm's own SigLIPs have names such as vit_base_patch16_siglip_224."""
        return self.name.rpartition("/")[2].lower().startswith("siglip")

    def fingerprint(self) -> dict[str, Any]:
        weights = Path(self.file, "model.safetensors") if self.is_siglip else Path(self.file)
        return {**self.model_dump(), "file": self.file and named_stamp(weights)}


class Schedule(Section):
    """With `backbone_rate` at 0 the backbone is frozen, and its features are computed once."""

    epochs: NonNegativeInt = 15
    steps: NonNegativeInt = 0
    batch_size: PositiveInt = 64
    optimiser: Literal["adamw", "sgd"] = "adamw"
    rate: PositiveFloat = 2e-3
    backbone_rate: NonNegativeFloat = 0
    tuned_blocks: NonNegativeInt = 0
    weight_decay: NonNegativeFloat = 0.1
    warm_up: Annotated[float, Field(ge=0, lt=1)] = 0.1
    views: Literal["gentle", "paper"] = "gentle"


class StoppingSchedule(Schedule):
    patience: PositiveInt = 5


class TrainSettings(Schedule):
    backbone: BackboneSettings = BackboneSettings()
    dimensions: Annotated[int, Field(ge=2)] = 128
    scale: PositiveFloat = 8
    margin: NonNegativeFloat = 0.35
    readout: NonNegativeFloat = 1
    variational: bool = True


class LabelSettings(Section):
    method: Literal["calibrated", "paper"] = "calibrated"
    neighbourhood: Literal["nearest", "zscore"] = "nearest"
    k: Annotated[int, Field(ge=1, le=200)] = 15
    hard: bool = False


class TargetSettings(Section):
    max_outlier: Share = 0.9
    discount_outliers: bool = True
    weights: dict[str, NonNegativeFloat] = Field(default={})
    thresholds: dict[str, Annotated[float, Field(ge=0.5, le=1)]] = Field(default={})


class FinetuneSettings(Section):
    backbone: BackboneSettings = BackboneSettings()
    probe: StoppingSchedule = StoppingSchedule(epochs=0)
    soft: StoppingSchedule = StoppingSchedule(epochs=3, rate=3e-3)
    true: StoppingSchedule = StoppingSchedule(epochs=12, rate=1e-3)
    balance: Share = 0.1
    join_teacher: bool = False

    def without_soft_labels(self, true: StoppingSchedule) -> "FinetuneSettings":
        return self.model_copy(update={"soft": StoppingSchedule(epochs=0), "true": true})


class ClusterSettings(Section):
    backbone: BackboneSettings = BackboneSettings(name="vit_base_patch14_dinov2.lvd142m", size=98, grid=0, int8=True)
    pretrained: bool = True
    dimensions: Annotated[int, Field(ge=2, le=4096)] = 512
    temperature: PositiveFloat = 0.35
    divergence: NonNegativeFloat = 1
    neighbourhood: Literal["nearest", "zscore"] = "zscore"
    alpha: NonNegativeFloat = 0
    theta: Annotated[float, Field(ge=0.5, le=1)] = 1
    k: Annotated[int, Field(ge=1, le=200)] = 20
    encoder: Schedule = Schedule(batch_size=256)
    scan: Schedule = Schedule(epochs=20, batch_size=256, rate=1e-3)
    self_labelling: Schedule = Schedule(epochs=10, batch_size=512, rate=1e-4)


Method = Literal["supervised", "deepcluster", "simclr", "scan", "propagation", "mixmatch", "cl-pl", "vcl-pl"]
Variant = Literal["3-nn", "5-nn", "hard", "zscore", "calibrated", "mixed"]


class CompareSettings(Section):
    """`pretraining` is the budget of every step before the last, which is `tuning` on the true labels."""

    methods: tuple[Method, ...] = get_args(Method)
    variants: tuple[Variant, ...] = get_args(Variant)
    labels: tuple[PositiveInt, ...] = ()
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = (0, 1, 2)
    backbone: BackboneSettings = BackboneSettings()
    pretraining: Schedule = Schedule(epochs=4, steps=100)
    tuning: StoppingSchedule = StoppingSchedule(epochs=12, steps=25)

    def in_one_step(self) -> StoppingSchedule:
        """For a method without pretraining, which may tune for that much longer."""
        first, last = self.pretraining, self.tuning
        more = first.epochs * first.steps // last.steps if first.steps and last.steps else first.epochs
        return last.model_copy(update={"epochs": last.epochs + more})
