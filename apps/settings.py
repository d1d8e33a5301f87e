"""All settings: a preset, under the workspace's file, under a command's `--set`."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError, field_validator

from apps.presets import PRESETS, Preset
from curate.errors import UserError, did_you_mean
from curate.labelled.layout import LabelledSet
from curate.settings import (
    MAX_ATTRIBUTES,
    AlignSettings,
    DedupSettings,
    FetchSettings,
    MetadataSettings,
    QuerySettings,
    SearchSettings,
    Section,
    SplitSettings,
)
from curate.spreadsheet import folded
from curate.workspace import Workspace
from learn.settings import (
    ClusterSettings,
    CompareSettings,
    FinetuneSettings,
    LabelSettings,
    Seed,
    StoppingSchedule,
    TargetSettings,
    TrainSettings,
)


class Settings(Section):
    sources: tuple[str, ...]
    labelled: str = ""
    labels: PositiveInt | None = None
    attributes: tuple[str, ...] = ()
    limit: NonNegativeInt = 0
    preset: Preset = "default"
    seed: Seed = 0
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    executor: Literal["local", "ray"] = "local"
    workers: PositiveInt | None = None
    synthetic: bool = False

    queries: QuerySettings = QuerySettings()
    search: SearchSettings = SearchSettings()
    metadata: MetadataSettings = MetadataSettings()
    fetch: FetchSettings = FetchSettings()
    dedup: DedupSettings = DedupSettings()
    align: AlignSettings = AlignSettings()
    split: SplitSettings = SplitSettings()
    train: TrainSettings = TrainSettings()
    label: LabelSettings = LabelSettings()
    targets: TargetSettings = TargetSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    baseline: StoppingSchedule = StoppingSchedule(epochs=20)
    cluster: ClusterSettings = ClusterSettings()
    compare: CompareSettings = CompareSettings()

    @field_validator("sources")
    @classmethod
    def _some(cls, sources: tuple[str, ...]) -> tuple[str, ...]:
        if not sources or not all(sources):
            raise ValueError("name at least one source, and no empty one")
        return tuple(dict.fromkeys(sources))

    @field_validator("attributes")
    @classmethod
    def _distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len({folded(name) for name in names} - {""}) < len(names) or len(names) > MAX_ATTRIBUTES:
            raise ValueError(f"give at most {MAX_ATTRIBUTES} different names, each with a letter or digit")
        return names

    def labelled_set(self, workspace: Workspace) -> LabelledSet | None:
        return LabelledSet(workspace.locate(self.labelled)) if self.labelled else None


def load_settings(workspace: Workspace | None, overrides: Sequence[str] = ()) -> Settings:
    written = workspace.read_settings() if workspace else {"sources": ["yfcc"]}
    for override in overrides:
        written = merged(written, _parsed(override))
    return resolve(written, workspace)


def resolve(written: Mapping[str, Any], workspace: Workspace | None = None) -> Settings:
    defaults = Settings(sources=("yfcc",)).model_dump(exclude={"sources"})
    base = merged(defaults, PRESETS.get(str(written.get("preset", defaults["preset"])), {}))
    for stage in ("train", "finetune", "cluster", "compare"):
        match written.get(stage):
            # The size and depth that suit the preset's backbone would spoil another.
            case {"backbone": {"name": str(name)}} if name != base[stage]["backbone"]["name"]:
                base[stage]["backbone"] = {"size": 126 if "patch14" in name else 128}
    try:
        return Settings.model_validate(merged(base, written), context=workspace)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        if problem["type"] == "extra_forbidden":
            same_name = [name for name in keys() if name.split(".")[-1] == problem["loc"][-1]]
            raise UserError(f'There is no setting "{key}". {did_you_mean(key, same_name or keys())}') from None
        cause = 'write a list, as in ["a", "b"]' if problem["type"] == "tuple_type" else problem["msg"]
        value = "missing" if problem["type"] == "missing" else repr(problem["input"])
        raise UserError(f"The setting {key} is {value}: {cause.removeprefix('Value error, ')}.") from None


def keys(section: type[BaseModel] = Settings, prefix: str = "") -> list[str]:
    names = []
    for name, field in section.model_fields.items():
        is_section = isinstance(field.default, BaseModel)
        names += keys(type(field.default), f"{prefix}{name}.") if is_section else [prefix + name]
    return names


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(below)
    for key, value in above.items():
        both_tables = isinstance(value, dict) and isinstance(below.get(key), dict)
        result[key] = merged(below[key], value) if both_tables else value
    return result


def _parsed(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f'--set takes key=value, as in label.k=3, and not "{override}".')
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()  # A shell has eaten the quotation marks.
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return dict(value)
