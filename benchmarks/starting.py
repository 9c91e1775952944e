"""A hospital with 150 rows, and an equation from the other hospitals that stands for a published one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from hospitals import SITES_PER_TABLE, TEST_ROWS, print_table, read_sites, tables_folder
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Equation, Spec
from nearcase.training.recipes.options import DEFAULT_OPTIONS
from nearcase.training.starting.joining import fit_from
from nearcase.training.starting.start_scores import score_start
from nearcase.training.validation.baselines import regression

# Established predictors. Those of heart4 are the classic risk factors, which leave out its strongest columns.
COLUMNS = {
    "gusto": "age killip_class systolic_bp pulse infarct_location previous_mi",
    "ist_hospitals": "age consciousness arm_deficit leg_deficit stroke_type",
    "heart4": "age sex resting_bp cholesterol high_fasting_sugar",
}
ROWS = 150
LEAST_TEST_ROWS = 50
SETS_OF_SEEDS = (range(8), range(8, 16))
MODELS = ("the equation", "recalibrated", "own blend", "`--from`")


def equation_of(spec: Spec, names: list[str], others: Cohort) -> Bundle:
    """A logistic regression on these features, as a formula that assumes the usual value for a gap."""
    terms, assumed = {}, {}
    for name in names:
        feature = spec.by_name[name]
        column = others.rows[:, spec.features.index(feature)]
        present = column[~np.isnan(column)]
        usual = np.bincount(present.astype(int)).argmax() if feature.categories else np.median(present)
        column = np.where(np.isnan(column), usual, column)
        assumed[name] = feature.categories[usual].name if feature.categories else float(usual)
        levels = {
            f'({name} == "{each.name}")': column == at for at, each in enumerate(feature.categories) if at
        }
        terms |= levels or {name: column}
    fitted = LogisticRegression(class_weight={0: 100, 1: 100}, solver="newton-cholesky").fit(
        np.column_stack([*terms.values()]), others.outcomes
    )
    products = (f"{slope:+.8f} * {term}" for slope, term in zip(fitted.coef_[0], terms, strict=True))
    equation = Equation(
        f"logistic({fitted.intercept_[0]:.8f} {' '.join(products)})", assumed=tuple(assumed.items())
    )
    features = tuple(spec.by_name[name] for name in names)
    return Bundle.of_equation("published", replace(spec, features=features, equation=equation))


def hospitals(path: Path) -> Iterator[tuple[Spec, Cohort, Bundle]]:
    spec, samples, sites = read_sites(path)
    cohort, (names, sizes) = Cohort.of(spec, samples), np.unique(sites, return_counts=True)
    for name in names[np.argsort(-sizes, kind="stable")[:SITES_PER_TABLE]]:
        own, others = (cohort.take(np.flatnonzero(among)) for among in (sites == name, sites != name))
        if len(own) >= ROWS + LEAST_TEST_ROWS:
            yield spec, own, equation_of(spec, COLUMNS[path.stem].split(), others)


def brier_scores(spec: Spec, patients: Cohort, equation: Bundle, seed: int) -> list[float]:
    """Those of MODELS, and last that of the hospital's own ridge regression."""
    order = np.random.default_rng(seed).permutation(len(patients))
    train, test = patients.take(order[:ROWS]), patients.take(order[ROWS : ROWS + TEST_ROWS])
    start = score_start(equation, spec, train, DEFAULT_OPTIONS)
    model = fit_from(start, spec, train, DEFAULT_OPTIONS, fold=True).model
    untouched = equation.model.predict(test.select(model.shared)).values
    line = LogisticRegression(class_weight={0: 1000, 1: 1000}).fit(
        logit(start.values)[:, None], train.outcomes
    )
    risks = [
        untouched,
        expit(line.decision_function(logit(untouched)[:, None])),
        model.own.predict(test).values,
        model.predict(test).values,
        regression(spec, train, test),
    ]
    return [float(np.mean((each - test.outcomes) ** 2)) for each in risks]


def main() -> None:
    folder, ratios = tables_folder(__doc__), defaultdict(dict)
    for table in COLUMNS:
        sites = list(hospitals(folder / f"{table}.csv"))
        for seeds in SETS_OF_SEEDS:
            means = np.mean([brier_scores(*site, seed) for site in sites for seed in seeds], axis=0)
            ratios[seeds][table] = means[:-1] / means[-1]
    for seeds, by_table in ratios.items():
        by_table["geometric mean"] = np.exp(np.log([*by_table.values()]).mean(axis=0))
        rows = [[table, *(f"{ratio:.3f}" for ratio in each)] for table, each in by_table.items()]
        print_table([f"draws {seeds.start + 1} to {seeds.stop}", *MODELS], rows)


if __name__ == "__main__":
    main()
