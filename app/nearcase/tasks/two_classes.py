"""An event or none. An outcome is 1 or 0, the link is the event's logit, and the value its probability."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearcase.domain import wording
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.values import (
    FLAG_WORDS,
    PLAIN_NUMBER,
    ValueReader,
    category_keys,
    choice_key,
    choice_reader,
    flag_of,
)
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed
from nearcase.domain.outcomes.timing import Timing
from nearcase.domain.outcomes.within_horizon import WithinHorizon
from nearcase.domain.scores.prediction import DECIMALS, LEAST_PROBABILITY, Prediction, Remarks
from nearcase.domain.spec import Category, Outcome, TierCutoffs
from nearcase.domain.spec.horizon import Horizon
from nearcase.kernels.arrays import Floats
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.newton import Bernoulli, Observations
from nearcase.tasks.classes import Classes, ClassTrainer
from nearcase.tasks.reader import EventReader
from nearcase.tasks.task import SiteTarget, intervals
from nearcase.tasks.wording import TaskWording

LEAST_EVENTS = 10
LARGEST_LOGIT = float(np.log(1 / LEAST_PROBABILITY - 1))


@dataclass(frozen=True, slots=True)
class RiskPrediction(Prediction):
    kind = "risk"

    probability: float = field()

    def figures(self) -> dict[str, Any]:
        return self._with_interval({"probability": self.probability})

    def in_words(self, outcome: Outcome, cutoffs: TierCutoffs) -> str:
        return wording.tiered_risk(self.probability, cutoffs)


def event_last(classes: tuple[Category, ...], event: str | None, option: str) -> tuple[Category, ...]:
    """The classes with the event second. Any pair but a yes and a no needs `event`, given by `option`.

    It never guesses, since a wrong guess would turn every risk upside down.
    """
    names = listed(category.name for category in classes)
    flags = {flag_of(category.name): category for category in classes}
    is_yes_or_no = flags.keys() == {0.0, 1.0}
    if event is None and not is_yes_or_no:
        raise InvalidInput(f"The outcomes are {names}. Which is the event? Name it with {option}.")
    key = "1" if event is None else choice_key(event)
    named = [category for category in classes if key in category_keys(category)]
    if not named and is_yes_or_no and key in FLAG_WORDS:
        named = [flags[FLAG_WORDS[key]]]
    if not named:
        raise InvalidInput(f"The event {listed([event or ''])} is not among the outcomes, which are {names}.")
    return (*(category for category in classes if category is not named[0]), named[0])


class TwoClassReader(EventReader):
    @classmethod
    def order_classes(
        cls, classes: tuple[Category, ...], event: str | None, competing: Sequence[str]
    ) -> tuple[Category, ...]:
        return event_last(classes or (Category("0"), Category("1")), event, "event in [outcome]")

    def find_errors(self) -> Iterator[str]:
        if len(self.outcome.classes) != 2:
            yield "this task needs exactly two classes."
        yield from super().find_errors()

    @cached_property
    def timing(self) -> Timing:
        horizon = Horizon.parse(self.outcome.horizon)
        return WithinHorizon(horizon) if horizon else Timing(None)

    @cached_property
    def _read_value(self) -> ValueReader:
        words = self._outcomes_by_key()
        if not any(PLAIN_NUMBER.fullmatch(key) for key in words):
            # Only among names: of the codes 1 and 2, a 1 cannot also stand for "the event".
            words = {"0": 0.0, "1": 1.0} | words
        other, event = (listed([name]) for name in self.outcome.class_names)
        return choice_reader(words, f"not one of the two outcomes. Use {event} for the event, or {other}.")


class TwoClassTrainer(ClassTrainer["TwoClasses"]):
    def check_enough(self, cohort: Cohort) -> None:
        without, events = self._patients_by_class(cohort)
        if min(without, events) < LEAST_EVENTS:
            raise InvalidInput(
                f"Too few events to train on: at least {LEAST_EVENTS} patients with the event and "
                f"{LEAST_EVENTS} without it are needed, and the table has {events} and {without}. Add rows."
            )

    def limiting_group(self, cohort: Cohort) -> tuple[str, int]:
        without, events = self._patients_by_class(cohort)
        return ("events", events) if events < without else ("patients without the event", without)

    def severity_regression(self, cohort: Cohort, design: Floats) -> Observations:
        return Observations.of(Bernoulli(), design, cohort.outcomes)

    def prepare(self, cohort: Cohort, prevalence: float | None, log_outcome: bool) -> "TwoClasses":
        return replace(self.task, event_rate=prevalence or observed_rate(cohort))

    def is_sound(self, ensemble: Ensemble, training: Cohort) -> bool:
        rates = self.task.event_rate, training.outcomes.mean()
        return super().is_sound(ensemble, training) and all(0 < rate < 1 for rate in rates)

    @property
    def assumed_event_rate(self) -> float:
        return self.task.event_rate


class TwoClassWording(TaskWording):
    @property
    def description(self) -> str:
        return f'two classes; the event is "{self.outcome.classes[1].name}"'

    def _qualifier(self) -> str | None:
        event = self.outcome.classes[1].name
        return None if flag_of(event) == 1 else wording.name(event)


@dataclass(frozen=True, eq=False)
class TwoClasses(Classes):
    reader_type, trainer_type, wording_type = TwoClassReader, TwoClassTrainer, TwoClassWording
    options = frozenset({"prevalence", "imbalance", "published_recipes", "equation"})

    # The event rate that the probabilities assume.
    event_rate: float = 0.5

    def served_link(self, link: Floats, variance: Floats | None) -> Floats:
        link = super().served_link(link, variance)
        return np.asarray(link[:, 1] - link[:, 0])

    def values(self, link: Floats) -> Floats:
        odds: Floats = np.exp(np.minimum(np.maximum(link, -LARGEST_LOGIT), LARGEST_LOGIT))
        return odds / (1 + odds)

    def formula(self, links: Sequence[str]) -> dict[str, str]:
        return {"log_odds": links[0], "risk": "logistic(log_odds)"}

    def link_of_risks(self, risks: Floats) -> Floats:
        risks = np.clip(risks, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return np.log(risks / (1 - risks))

    def values_of_means(self, means: Floats) -> Floats:
        return means[:, 1]

    def predictions(
        self, link: Floats, values: Floats, ends: Floats | None, remarks: Sequence[Remarks]
    ) -> list[Prediction]:
        risks = values.round(DECIMALS).tolist()
        rows = zip(risks, intervals(ends, len(link)), remarks, strict=True)
        return [RiskPrediction(risk, interval=interval, **said) for risk, interval, said in rows]

    def site_links(self, link: Floats) -> Floats:
        return link[:, None]

    def site_targets(self, link: Floats, samples: Cohort, training: Cohort) -> list[SiteTarget]:
        return [SiteTarget(Bernoulli(), samples.outcomes, np.zeros(len(samples)))]

    def from_site_links(self, site_links: Floats) -> Floats:
        return site_links[:, 0]

    def population_weights(self, training: Cohort) -> Floats:
        # A case-control table has too many events. Each row counts as often as it would among patients.
        rate, observed = self.event_rate, training.outcomes.mean()
        return np.asarray(np.where(training.outcomes, rate / observed, (1 - rate) / (1 - observed)))


def observed_rate(cohort: Cohort) -> float:
    """The share of rows with the event, kept off 0 and 1 since a validation fold can lack a class."""
    return float(np.clip(cohort.outcomes.mean(), 0.5 / len(cohort), 1 - 0.5 / len(cohort)))
