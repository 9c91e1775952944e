"""Telling a caller which score a new one takes the place of."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from nearcase.domain.cases.case import Case
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.scores.score import Score
from nearcase.features.receipts.queries import VisitKey
from nearcase.features.scores.standing import StandingScores
from nearcase.runtime.context import Context

REPLACES_SCORE = "replaces_score"


@dataclass(frozen=True)
class Replacements:
    context: Context
    # The id of the score that stands for each visit.
    standing: dict[VisitKey, str]

    @classmethod
    async def of(cls, context: Context, model: str, cases: Iterable[Case]) -> Self:
        """For scores of these cases. One without an identifier or a time meets no stored score."""
        visits = {
            (context.site.filed_under(case.patient_id), case.observed_at)
            for case in cases
            if case.patient_id and case.observed_at
        }
        return cls(context, await context.runtime[StandingScores].of(context.scope(model), visits))

    def noted(self, score: Score) -> Score:
        """The score, with a warning if it replaces a stored one, or one that was noted before it."""
        if score.case.patient_id is None:
            return score
        visit = self.context.site.filed_under(score.case.patient_id), score.observed_at
        old, self.standing[visit] = self.standing.get(visit), score.id
        if old is None:
            return score
        notice = Notice(
            REPLACES_SCORE,
            f"Replaces score {old}, of the same patient and time, in the trend. "
            "If these are two visits, give each its own time.",
        )
        warnings = (*score.prediction.warnings, notice)
        return replace(score, prediction=replace(score.prediction, warnings=warnings))
