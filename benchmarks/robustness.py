"""How the blend behaves on sparse cases, small changes and shuffled labels, and how often it warns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from hospitals import print_table, tables_folder
from public_tables import published_folds, read_public, tables_in
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from nearcase.bundle.model import Model
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import Kind, Spec
from nearcase.kernels.folds import in_row_order
from nearcase.training.fitting.fit import fit
from nearcase.training.validation.folds import run_in_parallel

MASKED_SHARE = 0.5
# In standard deviations of the feature.
SMALL_CHANGE = 0.05
RISING_LOGIT = 0.4
HEART_PANELS = {
    "all": (),
    "no cholesterol": ("cholesterol",),
    "no ST slope, vessels or thallium": ("st_slope", "vessels", "thallium"),
    "at rest only": ("max_heart_rate", "exercise_angina", "st_depression", "st_slope", "vessels", "thallium"),
}
HEART_REQUIRED = ("age", "sex", "chest_pain")


class HeldOut:
    """Answers for each row from the model of the fold that never saw it."""

    def __init__(self, spec: Spec, cohort: Cohort) -> None:
        self.spec, self.cohort, self.folds = spec, cohort, published_folds(cohort)
        jobs = [partial(fit, spec, cohort.take(fold.train), fold=True) for fold in self.folds]
        self.models = [fitted.model for fitted in run_in_parallel(jobs, None)]

    def ask(self, question: Callable[[Model, np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        parts = [
            question(model, rows[fold.test]) for model, fold in zip(self.models, self.folds, strict=True)
        ]
        return in_row_order(self.folds, parts)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        return self.ask(lambda model, some: model.predict(EncodedCases(some)).link, rows)

    def calibration(self, masked: np.ndarray) -> list[str]:
        logits, outcomes = self.logits(np.where(masked, np.nan, self.cohort.rows)), self.cohort.outcomes
        slope = LogisticRegression(class_weight={0: 1e6, 1: 1e6}).fit(logits[:, None], outcomes).coef_[0, 0]
        return [f"{expit(logits).mean() - outcomes.mean():+.3f}", f"{slope:.2f}"]

    def jumps(self) -> list[str]:
        """How far the logit moves when one number changes a little."""
        rows, before = self.cohort.rows, self.logits(self.cohort.rows)
        steps = np.diag(SMALL_CHANGE * np.nanstd(rows, axis=0))
        numbers = [at for at, feature in enumerate(self.spec.features) if feature.kind is Kind.NUMBER]
        jumps = np.abs([self.logits(rows + steps[at]) - before for at in numbers])
        return [
            f"{np.quantile(jumps, 0.99):.2f}",
            f"{jumps.max():.2f}",
            f"{np.mean(jumps >= RISING_LOGIT):.2%}",
        ]


def table_line(folder: Path, table: str) -> list[str]:
    spec, cohort = read_public(folder, table)
    random, held_out = np.random.default_rng(0), HeldOut(spec, cohort)
    unfamiliar = held_out.ask(lambda model, rows: model.predict(EncodedCases(rows)).unfamiliar, cohort.rows)
    shuffled = replace(cohort, outcomes=random.permutation(cohort.outcomes))
    risks = expit(HeldOut(spec, shuffled).logits(cohort.rows))
    return [
        table,
        f"{unfamiliar.mean():.1%}",
        *held_out.calibration(random.random(cohort.rows.shape) < MASKED_SHARE),
        *held_out.jumps(),
        f"{roc_auc_score(shuffled.outcomes, risks):.2f}",
        f"{np.quantile(np.abs(risks - cohort.outcomes.mean()), 0.95):.3f}",
    ]


def heart_panels(folder: Path) -> None:
    spec, cohort = read_public(folder, "heart4")
    held_out, names = HeldOut(spec, cohort), list(spec.by_name)
    women = [category.name for category in spec.by_name["sex"].categories].index("female")
    young_women = (cohort.rows[:, names.index("age")] < 50) & (cohort.rows[:, names.index("sex")] == women)
    panels = {**HEART_PANELS, "age, sex, chest pain": [name for name in names if name not in HEART_REQUIRED]}
    lines = []
    for panel, left_out in panels.items():
        masked = np.isin(names, left_out)
        risks = expit(held_out.logits(np.where(masked, np.nan, cohort.rows)))
        lines.append([panel, *held_out.calibration(masked), f"{risks[young_women].mean():.2f}"])
    young = f"women under 50 ({cohort.outcomes[young_women].mean():.2f} had it)"
    print_table(["heart4's features", "mean risk minus event rate", "slope", young], lines)


def main() -> None:
    folder = tables_folder(__doc__)
    masked, jumps = ["masked: bias", "slope"], ["jump: 99%", "largest", f"{RISING_LOGIT} or more"]
    print_table(
        ["table", "unfamiliar", *masked, *jumps, "shuffled: AUC", "95% within"],
        [table_line(folder, table) for table in tables_in(folder)],
    )
    heart_panels(folder)


if __name__ == "__main__":
    main()
