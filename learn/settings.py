"""Settings of the learning stages. docs/settings.md explains each."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from curate.settings import Section


class BackboneSettings(Section):
    name: str = "vit_small_patch14_dinov2.lvd142m"
    size: Annotated[int, Field(ge=32, le=512)] = 126
    grid: Annotated[int, Field(ge=1, le=16)] = 4


class Schedule(Section):
    """With `backbone_rate` at 0 the backbone is frozen, and its features are computed once."""

    epochs: NonNegativeInt = 15
    batch_size: PositiveInt = 64
    rate: PositiveFloat = 2e-3
    backbone_rate: NonNegativeFloat = 0
    weight_decay: NonNegativeFloat = 0.1


class StoppingSchedule(Schedule):
    patience: PositiveInt = 5


class TrainSettings(Schedule):
    backbone: BackboneSettings = BackboneSettings()
    dimensions: PositiveInt = 128
    scale: PositiveFloat = 8
    margin: NonNegativeFloat = 0.35


class LabelSettings(Section):
    method: Literal["calibrated", "paper"] = "calibrated"
    k: Annotated[int, Field(ge=1, le=200)] = 15
    hard: bool = False


class FinetuneSettings(Section):
    backbone: BackboneSettings = BackboneSettings()
    soft: StoppingSchedule = StoppingSchedule(epochs=3, rate=3e-3)
    true: StoppingSchedule = StoppingSchedule(epochs=12, rate=1e-3)
