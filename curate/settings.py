"""Settings of the curation stages. docs/settings.md explains each."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

MAX_ATTRIBUTES = 500

Share = Annotated[float, Field(ge=0, le=1)]
Licence = Literal["by", "by-sa", "by-nd", "by-nc", "by-nc-sa", "by-nc-nd"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class QuerySettings(Section):
    conceptnet: str = "https://api.conceptnet.io"
    wiktionary: str = "https://kaikki.org/dictionary/English/meaning"


class SearchSettings(Section):
    per_query: PositiveInt = 20_000
    per_owner: PositiveInt = 50
    licences: tuple[Licence, ...] = ()


class MetadataSettings(Section):
    """Where YFCC's metadata is kept and how it is read. None of this changes what is found."""

    url: str = "https://multimedia-commons.s3-us-west-2.amazonaws.com/tools/etc/yfcc100m_dataset.sql"
    md5: str = "b8e3fa7f40ee2f309d63b8de8d755495"
    folder: str = ""
    index: bool = False


class FetchSettings(Section):
    commons_url: str = "https://multimedia-commons.s3-us-west-2.amazonaws.com/data/images"
    flickr_url: str = "https://live.staticflickr.com"
    allow_hosts: tuple[str, ...] = ()
    contact: Annotated[str, Field(pattern=r"^[ -~]*$")] = ""
    connections: Annotated[int, Field(gt=0, le=512)] = 32
    per_host: PositiveInt = 16
    attempts: PositiveInt = 3
    backoff_seconds: NonNegativeFloat = 1
    deadline_seconds: Annotated[float, Field(gt=0, le=86_400)] = 60
    max_megabytes: PositiveFloat = 50
    outage_after: PositiveInt = 50


class DedupSettings(Section):
    min_side: PositiveInt = 64


class AlignSettings(Section):
    detector: Literal["yunet", "fan", "cascade"] = "yunet"
    min_face: PositiveInt = 48
    min_score: Share = 0.72


class SplitSettings(Section):
    validation: Annotated[float, Field(gt=0, lt=1)] = 0.1
    test: Annotated[float, Field(gt=0, lt=1)] = 0.2
    use_unlabelled: bool = True
