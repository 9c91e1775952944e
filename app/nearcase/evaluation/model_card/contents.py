"""The model card: what a reader needs in order to judge a model, after TRIPOD+AI (Collins et al. 2024)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import TaskKind
from nearcase.evaluation.model_card.evidence import Validation


@dataclass(frozen=True)
class TrainingData:
    """A count is None where it is hidden, because it would single out under ten patients."""

    rows: int
    patients: int
    rows_by_class: dict[str, int | None]
    incomplete_rows: int | None
    missing_by_feature: dict[str, int | None]


@dataclass(frozen=True)
class SigmaSearch:
    sigmas: tuple[float, ...]
    scores: tuple[float, ...]
    metric: str
    chosen: float


@dataclass(frozen=True)
class Learnt:
    """What training settled on. A recipe fills the parts that it has."""

    stack_weights: dict[str, float]
    # In standard deviations: the narrower, the more a column matters.
    bandwidths: dict[str, float]
    sigma_search: SigmaSearch | None
    intervals: dict[str, tuple[str, ...]]
    youden_threshold: float | None
    features_left_out: tuple[str, ...]


@dataclass(frozen=True)
class ModelCard:
    title: str
    description: str
    task: TaskKind
    recipe: str
    # The options that differ from their defaults.
    options: dict[str, Any]
    release: str
    # The event rate among the patients whom the probabilities are meant for. None without an event.
    assumed_event_rate: float | None
    data: TrainingData
    # None after --no-validate.
    validation: Validation | None
    learnt: Learnt
    notes: tuple[Notice, ...]
    limits: tuple[str, ...]


_JSON = TypeAdapter(ModelCard)


def card_as_json(card: ModelCard) -> dict[str, Any]:
    return dict(_JSON.dump_python(card, mode="json"))


def card_from_json(card: Mapping[str, Any]) -> ModelCard | None:
    """The card, or None for a bundle that `train` did not write, whose card may hold anything."""
    try:
        return _JSON.validate_python(card)
    except ValidationError:
        return None
