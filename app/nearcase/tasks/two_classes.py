"""An event or none. An outcome is 1 or 0, the link is the event's logit, and the value its probability."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearcase.domain import wording
from nearcase.domain.cases.case import Value
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.values import (
    FLAG_WORDS,
    PLAIN_NUMBER,
    ValueReader,
    category_keys,
    choice_key,
    choice_reader,
)
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed
from nearcase.domain.outcomes.timing import Timing
from nearcase.domain.outcomes.within_horizon import WithinHorizon
from nearcase.domain.scores.prediction import DECIMALS, LEAST_PROBABILITY, Prediction, Remarks, SimilarCases
from nearcase.domain.spec import Category, Outcome, TierCutoffs
from nearcase.domain.spec.horizon import Horizon
from nearcase.kernels.arrays import Floats
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.newton import Bernoulli, Observations
from nearcase.tasks.classes import Classes
from nearcase.tasks.task import SiteTarget, intervals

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
    flags = {FLAG_WORDS.get(choice_key(category.name)): category for category in classes}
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


@dataclass(frozen=True, eq=False)
class TwoClasses(Classes):
    options = frozenset({"prevalence", "imbalance", "published_recipes", "equation"})

    # The event rate that the probabilities assume.
    event_rate: float = 0.5

    @classmethod
    def ordered(
        cls, classes: tuple[Category, ...], event: str | None, competing: Sequence[str]
    ) -> tuple[Category, ...]:
        return event_last(classes or (Category("0"), Category("1")), event, "event in [outcome]")

    @property
    def event(self) -> str:
        return self.outcome.classes[1].name

    def faults(self) -> Iterator[str]:
        if len(self.outcome.classes) != 2:
            yield "this task needs exactly two classes."
        yield from super().faults()

    @cached_property
    def _reader(self) -> ValueReader:
        classes = self.outcome.classes
        words = {key: float(position) for position, each in enumerate(classes) for key in category_keys(each)}
        flags = [FLAG_WORDS.get(choice_key(category.name)) for category in classes]
        if set(flags) == {0.0, 1.0}:
            # The event may be the class 0, as in a column `survived`. A "no" then means the event too.
            words = {word: float(flags.index(flag)) for word, flag in FLAG_WORDS.items()} | words
        elif not any(PLAIN_NUMBER.fullmatch(key) for key in words):
            # Only among names: of the codes 1 and 2, a 1 cannot also stand for "the event".
            words = {"0": 0.0, "1": 1.0} | words
        other, event = (listed([category.name]) for category in classes)
        return choice_reader(words, f"not one of the two outcomes. Use {event} for the event, or {other}.")

    def written(self, outcome: Value) -> Value:
        return self.outcome.classes[int(outcome)].name

    @cached_property
    def timing(self) -> Timing:
        horizon = Horizon.parse(self.outcome.horizon)
        return WithinHorizon(horizon) if horizon else Timing(None)

    def check_enough(self, cohort: Cohort) -> None:
        without, events = self._patients_by_class(cohort)
        if min(without, events) < LEAST_EVENTS:
            raise InvalidInput(
                f"Too few events to train on: at least {LEAST_EVENTS} patients with the event and "
                f"{LEAST_EVENTS} without it are needed, and the table has {events} and {without}. Add rows."
            )

    def scarcest(self, cohort: Cohort) -> tuple[str, int]:
        without, events = self._patients_by_class(cohort)
        return ("events", events) if events < without else ("patients without the event", without)

    def harm(self, cohort: Cohort, design: Floats) -> Observations:
        return Observations.of(Bernoulli(), design, cohort.outcomes)

    def prepared(self, cohort: Cohort, prevalence: float | None, log_outcome: bool) -> Self:
        return replace(self, event_rate=prevalence or observed_rate(cohort))

    def is_sound(self, ensemble: Ensemble, training: Cohort) -> bool:
        rates = self.event_rate, training.outcomes.mean()
        return super().is_sound(ensemble, training) and all(0 < rate < 1 for rate in rates)

    @property
    def assumed_event_rate(self) -> float:
        return self.event_rate

    def served_link(self, link: Floats, variance: Floats | None) -> Floats:
        link = super().served_link(link, variance)
        return np.asarray(link[:, 1] - link[:, 0])

    def values(self, link: Floats) -> Floats:
        odds: Floats = np.exp(np.minimum(np.maximum(link, -LARGEST_LOGIT), LARGEST_LOGIT))
        return odds / (1 + odds)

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

    @property
    def result_columns(self) -> list[str]:
        return ["probability", "tier", "interval_low", "interval_high"]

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

    def similar_cases(self, values: Floats, similar: Cohort, weights: Floats) -> SimilarCases:
        rate = float(np.average(similar.outcomes, weights=weights))
        return SimilarCases(len(similar), event_rate=round(rate, DECIMALS))

    @property
    def description(self) -> str:
        return f'two classes; the event is "{self.event}"'

    @property
    def subject(self) -> str:
        named = "" if FLAG_WORDS.get(choice_key(self.event)) == 1 else f": {wording.name(self.event)}"
        return self._with_horizon(wording.outcome(self.outcome) + named, "within")


def observed_rate(cohort: Cohort) -> float:
    """The share of rows with the event, kept off 0 and 1 since a validation fold can lack a class."""
    return float(np.clip(cohort.outcomes.mean(), 0.5 / len(cohort), 1 - 0.5 / len(cohort)))
