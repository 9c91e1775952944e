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
from nearcase.tasks.classes import Classes, ClassTrainer
from nearcase.tasks.reader import OutcomeReader
from nearcase.tasks.task import SiteTarget, intervals
from nearcase.tasks.wording import TaskWording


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


class SeveralClassReader(OutcomeReader):
    stated_kind = Kind.CATEGORY
    own_keys = ("healthy_class",)

    def find_errors(self) -> Iterator[str]:
        if len(self.outcome.classes) < 3:
            yield "this task needs three classes or more."
        if self.outcome.healthy_class not in (None, *self.outcome.class_names):
            yield "healthy_class must name one of three or more classes."
        yield from super().find_errors()


class SeveralClassTrainer(ClassTrainer["SeveralClasses"]):
    def check_enough(self, cohort: Cohort) -> None:
        counts = self._patients_by_class(cohort)
        if min(counts) < FOLDS:
            raise InvalidInput(
                f"At least {FOLDS} patients are needed in each class, and "
                f'"{self.task.names[np.argmin(counts)]}" has {min(counts)}. '
                "Add rows, or merge it with another class."
            )

    def limiting_group(self, cohort: Cohort) -> tuple[str, int]:
        return "patients in the rarest class", min(self._patients_by_class(cohort))

    def severity_regression(self, cohort: Cohort, design: Floats) -> Observations | None:
        is_ill = np.not_equal(cohort.outcomes, self.task.healthy or 0).astype(np.float64)
        return None if self.task.healthy is None else Observations.of(Bernoulli(), design, is_ill)

    def reference_class(self, cohort: Cohort) -> int:
        return (
            int(np.argmax(self._patients_by_class(cohort)))
            if self.task.healthy is None
            else self.task.healthy
        )


class SeveralClassWording(TaskWording):
    @property
    def description(self) -> str:
        return f"classes {listed(self.outcome.class_names)}"

    def coefficient_name(self, output: int, reference: int) -> str:
        names = self.outcome.class_names
        return f"Odds ratio of {names[output]}, against {names[reference]}"

    def _qualifier(self) -> str | None:
        return self.outcome.healthy_class and f"other than {wording.name(self.outcome.healthy_class)}"


@dataclass(frozen=True, eq=False)
class SeveralClasses(Classes):
    reader_type, trainer_type, wording_type = SeveralClassReader, SeveralClassTrainer, SeveralClassWording
    options = frozenset({"imbalance", "published_recipes"})

    @cached_property
    def names(self) -> list[str]:
        return self.outcome.class_names

    @cached_property
    def healthy(self) -> int | None:
        """The healthy class's position."""
        return None if self.outcome.healthy_class is None else self.names.index(self.outcome.healthy_class)

    def values(self, link: Floats) -> Floats:
        return LEAST_PROBABILITY + self.likelihood.mean_of(link) * (1 - LEAST_PROBABILITY * self.outputs)

    def formula(self, links: Sequence[str]) -> dict[str, str]:
        scores = {f"score_{at}": link for at, link in enumerate(links, 1)}
        total = " + ".join(f"exp({score})" for score in scores)
        chances = zip(self.names, scores, strict=True)
        return scores | {f'chance of "{name}"': f"exp({score}) / ({total})" for name, score in chances}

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
        return ["predicted_class", *(f"probability_{name}" for name in self.names), *super().result_columns]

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
