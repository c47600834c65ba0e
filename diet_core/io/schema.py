"""A run folder's files, and the keys of run.json. docs/reference.md says what each means."""

from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    field_validator,
    model_validator,
)

from diet_core.records.epoch_log import Accuracy
from diet_core.records.history import Queries
from diet_core.records.metadata import Role
from diet_core.records.method_registry import TRAINING_SETTINGS
from diet_core.records.run import DamageCheck, Ending, Neighbour, SentenceCheck
from diet_core.records.settings import CommonSettings

FORMAT_VERSION = 4

SUMMARY_FILE = "run.json"
ARRAYS_FILE = "arrays.safetensors"
START_FOLDER = "start"
EPOCH_ARRAYS = (
    "shot_cosines",
    "heldout_cosines",
    "retained_cosines",
    "check_cosines",
    "plan",
    "targets",
    "busemann",
)


class _Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class ImageEntry(_Section):
    """An item of `pictures` or `training_pictures`."""

    name: str
    role: Role
    label: NonNegativeInt
    digest: str


class EpochEntry(_Section):
    epoch: NonNegativeInt
    losses: dict[str, float]
    learning_rate: float
    brakes: NonNegativeInt
    accuracy: Accuracy
    retain_subset: int | None = None


class MetricsEntry(_Section):
    before: Accuracy
    after: Accuracy


class SecondsEntry(_Section):
    encode: float
    train: float
    evaluate: float


def _with_common_settings(settings: dict[str, Any]) -> dict[str, Any]:
    for name in CommonSettings.model_fields:
        if name not in settings and name not in TRAINING_SETTINGS:
            raise ValueError(f"{name} is missing")
    return settings


SavedSettings = Annotated[dict[str, Any], AfterValidator(_with_common_settings)]


class StepEntry(_Section):
    """An item of `history`."""

    method_title: str
    settings: SavedSettings
    concepts: list[str]
    queries: Queries


class StartEntry(_Section):
    concepts: list[str]
    shots: list[str]
    training_pictures: list[str] = []
    embeddings: list[str] = []  # the concepts whose arrays are `start.N.before` and `start.N.after`


class AttachmentEntry(_Section):
    """A value of `attachments`. Its record is at the top level of run.json, under the same key."""

    command: str
    arrays: list[str]
    # Saving the run again writes these files, so a name may not reach outside its folder.
    texts: dict[Annotated[str, Field(pattern=r"^\w+\.(toml|txt)$")], str]


class RunSummary(_Section):
    """The content of run.json, in the current format version."""

    model_config = ConfigDict(extra="allow")  # the attachments' records

    format_version: int
    concepts: list[str] = Field(min_length=1)
    retain: list[str] = Field(min_length=1)
    shots: list[str]
    method_title: str
    settings: SavedSettings
    given_settings: list[str]
    metrics: MetricsEntry
    damage_check: DamageCheck | None
    damage_check_names: list[str] = []
    damage_check_labels: list[NonNegativeInt] = []
    steps: NonNegativeInt
    trained_parameters: NonNegativeInt | None = None
    ending: Ending
    seconds: SecondsEntry
    notices: list[str]
    sources: list[str]
    environment: dict[str, str]
    logit_scale: float
    files: dict[str, str]  # the SHA-256 of each file of tensors, by its path in the folder
    history: list[StepEntry] = Field(min_length=1)
    is_history_complete: bool
    start: StartEntry | None
    pictures: list[ImageEntry]
    training_pictures: list[ImageEntry]
    neighbours: list[Neighbour] = []
    sentence_check: SentenceCheck | None = None
    attachments: dict[str, AttachmentEntry] = {}
    epochs: list[EpochEntry] = Field(min_length=1)

    @field_validator("environment")
    @classmethod
    def _names_the_model(cls, environment: dict[str, str]) -> dict[str, str]:
        if not {"device", "model_fingerprint"} <= environment.keys():
            raise ValueError("it needs a device and a model_fingerprint")
        return environment

    @model_validator(mode="after")
    def _is_consistent(self) -> "RunSummary":
        concepts = range(len(self.concepts))
        retain = range(len(concepts), len(concepts) + len(self.retain))
        for image in (*self.pictures, *self.training_pictures):
            if image.label not in (retain if image.role == "retained" else concepts):
                raise ValueError(f"the label of {image.name} is out of range")
        if any(label >= len(self.damage_check_names) for label in self.damage_check_labels):
            raise ValueError("a label of the damage check is out of range")
        if len({*self.concepts, *self.retain}) < retain.stop:
            raise ValueError("a name is listed twice")
        if any(image.role != "retained" for image in self.training_pictures):
            raise ValueError("a training picture has another role than retained")
        if (len(self.history) > 1) != (self.start is not None):
            raise ValueError("history and start disagree on whether there was an earlier run")
        roles = [image.role for image in self.pictures]
        if roles != sorted(roles, key=get_args(Role).index):
            raise ValueError("the pictures are out of order")
        return self
