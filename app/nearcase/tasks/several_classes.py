"""Three classes or more. An outcome is a class's position, and links and values have a column for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearcase.domain import wording
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed
from nearcase.domain.scores.prediction import DECIMALS, LEAST_PROBABILITY, Prediction, Remarks, SimilarCases
from nearcase.domain.spec import Kind, Outcome, TierCutoffs
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.folds import FOLDS
from nearcase.kernels.newton import Bernoulli, Observations
from nearcase.tasks.classes import Classes
from nearcase.tasks.task import SiteTarget, intervals


@dataclass(frozen=True, slots=True)
class ClassPrediction(Prediction):
    """Its `probability` is that of any class but the healthy one, where the spec names one."""

    kind = "classes"

    probabilities: Mapping[str, float]
    predicted_class: str

    @property
    def chances(self) -> Mapping[str, float]:
        return self.probabilities

    def figures(self) -> dict[str, Any]:
        risk = {} if self.probability is None else self._with_interval({"probability": self.probability})
        return {**risk, "probabilities": self.probabilities, "predicted_class": self.predicted_class}

    def cells(self) -> dict[str, Any]:
        by_class = {f"probability_{name}": chance for name, chance in self.probabilities.items()}
        return {"predicted_class": self.predicted_class, **by_class, **self._level_cells("probability")}

    def in_words(self, outcome: Outcome, cutoffs: TierCutoffs) -> str:
        if self.probability is None:
            return f"{wording.risk(self.probabilities[self.predicted_class])} {self.predicted_class}"
        return wording.tiered_risk(self.probability, cutoffs)


@dataclass(frozen=True, eq=False)
class SeveralClasses(Classes):
    stated_kind = Kind.CATEGORY
    options = frozenset({"imbalance", "published_recipes"})

    @cached_property
    def names(self) -> list[str]:
        return [category.name for category in self.outcome.classes]

    @cached_property
    def healthy(self) -> int | None:
        """The healthy class's position."""
        return None if self.outcome.healthy_class is None else self.names.index(self.outcome.healthy_class)

    def faults(self) -> Iterator[str]:
        if len(self.names) < 3:
            yield "this task needs three classes or more."
        if self.outcome.healthy_class not in (None, *self.names):
            yield "healthy_class must name one of three or more classes."
        yield from self._misplaced("direction", "time_column", "time_unit")

    def check_enough(self, cohort: Cohort) -> None:
        counts = self._patients_by_class(cohort)
        if min(counts) < FOLDS:
            raise InvalidInput(
                f"At least {FOLDS} patients are needed in each class, and "
                f'"{self.names[np.argmin(counts)]}" has {min(counts)}. '
                "Add rows, or merge it with another class."
            )

    def scarcest(self, cohort: Cohort) -> tuple[str, int]:
        return "patients in the rarest class", min(self._patients_by_class(cohort))

    def harm(self, cohort: Cohort, design: Floats) -> Observations | None:
        is_ill = np.not_equal(cohort.outcomes, self.healthy or 0).astype(np.float64)
        return None if self.healthy is None else Observations.of(Bernoulli(), design, is_ill)

    def reference_class(self, cohort: Cohort) -> int:
        return int(np.argmax(self._patients_by_class(cohort))) if self.healthy is None else self.healthy

    def coefficient_name(self, output: int, reference: int) -> str:
        return f"Odds ratio of {self.names[output]}, against {self.names[reference]}"

    def values(self, link: Floats) -> Floats:
        return LEAST_PROBABILITY + self.likelihood.mean_of(link) * (1 - LEAST_PROBABILITY * self.outputs)

    @property
    def risk_column(self) -> int | None:
        return self.healthy

    def _risk_link(self, values: Floats) -> Floats:
        return -super()._risk_link(values[:, self.healthy])

    def values_of_means(self, means: Floats) -> Floats:
        return means

    def predictions(
        self, link: Floats, values: Floats, ends: Floats | None, remarks: Sequence[Remarks]
    ) -> list[Prediction]:
        return [
            ClassPrediction(
                dict(zip(self.names, chances, strict=True)),
                self.names[chances.index(max(chances))],
                probability=None if self.healthy is None else round(1 - chances[self.healthy], DECIMALS),
                interval=interval,
                **said,
            )
            for chances, interval, said in zip(
                values.round(DECIMALS).tolist(), intervals(ends, len(link)), remarks, strict=True
            )
        ]

    @property
    def result_columns(self) -> list[str]:
        risk = ["probability", "tier", "interval_low", "interval_high"] if self.has_tiers else []
        return ["predicted_class", *(f"probability_{name}" for name in self.names), *risk]

    def site_links(self, link: Floats) -> Floats:
        """Each class's logit against the rest. The softmax makes the corrected ones sum to 1 again."""
        chances = np.clip(self.likelihood.mean_of(link), 1e-12, 1 - 1e-12)
        return np.asarray(np.log(chances / (1 - chances)))

    def site_targets(self, link: Floats, samples: Cohort, training: Cohort) -> list[SiteTarget]:
        return [SiteTarget(Bernoulli(), column, np.zeros(len(samples))) for column in self.targets(samples).T]

    def from_site_links(self, site_links: Floats) -> Floats:
        return self.likelihood.link_of_scores(site_links)

    def explained(self, values: Floats) -> Floats:
        return np.asarray(values[:, self._explained_classes(values)].sum(axis=1))

    def similar_cases(self, values: Floats, similar: Cohort, weights: Floats) -> SimilarCases:
        rate = float(np.average(np.isin(similar.outcomes, self._explained_classes(values)), weights=weights))
        return SimilarCases(len(similar), event_rate=round(rate, DECIMALS))

    def _explained_classes(self, values: Floats) -> Ints:
        """All but the healthy one, or else the one that the first row is predicted to have."""
        if self.healthy is None:
            return np.array([values[0].argmax()])
        return np.delete(np.arange(self.outputs), self.healthy)

    @property
    def has_tiers(self) -> bool:
        return self.healthy is not None

    @property
    def description(self) -> str:
        return f"classes {listed(self.names)}"

    @property
    def subject(self) -> str:
        healthy = self.outcome.healthy_class
        other = f": other than {wording.name(healthy)}" if healthy else ""
        return self._with_horizon(wording.outcome(self.outcome) + other, "within")
