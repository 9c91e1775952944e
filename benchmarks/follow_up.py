"""Time to an event: accuracy beside scikit-survival's models, a new dialysis centre, and the cost."""

import resource
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from hospitals import print_table, tables_folder
from public_tables import HORIZONS, published_folds, read_follow_up
from sklearn.model_selection import KFold
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from threadpoolctl import threadpool_limits

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.domain.cases.case import Case
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import Outcome, Spec, TaskKind
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.kernels.folds import in_row_order
from nearcase.kernels.hazards import incidence, partial_likelihood
from nearcase.tasks import task_of
from nearcase.training.fitting.columns import plain_columns
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe
from nearcase.training.validation.comparison import served_contender
from nearcase.training.validation.folds import run_in_parallel

PENALTIES = (0.1, 1, 10, 30, 100, 300, 1000)
DRAWS = 8


def ridge_cox(z: np.ndarray, y: np.ndarray) -> CoxPHSurvivalAnalysis:
    """With the penalty that gives the best partial likelihood on three inner folds."""

    def loss(penalty: float, kept: np.ndarray, held: np.ndarray) -> float:
        link = CoxPHSurvivalAnalysis(penalty).fit(z[kept], y[kept]).predict(z[held])
        return partial_likelihood(link, y["time"][held], 1.0 * y["event"][held])[0]

    folds = list(KFold(3, shuffle=True, random_state=0).split(z))
    best = min(PENALTIES, key=lambda penalty: sum(loss(penalty, *fold) for fold in folds))
    return CoxPHSurvivalAnalysis(best).fit(z, y)


def survival_forest(z: np.ndarray, y: np.ndarray) -> RandomSurvivalForest:
    return RandomSurvivalForest(100, min_samples_leaf=10, random_state=0).fit(z, y)


def peer(make, spec: Spec, train: Cohort, test: EncodedCases, flags=((), ())) -> np.ndarray:
    """The cumulative incidence at the horizon, from a model for each cause. `flags` are further columns."""
    task, columns = task_of(spec.outcome), plain_columns(spec, train.rows)
    z, queries = (
        np.column_stack([columns.transform(each), *own])
        for each, own in zip((train.rows, test.rows), flags, strict=True)
    )
    times, hazards = task.times(train), []
    for cause in task.causes:
        model = make(z, Surv.from_arrays(train.outcomes == cause, times))
        steps = np.column_stack(
            [np.zeros(len(test)), model.predict_cumulative_hazard_function(queries, True)]
        )
        hazards.append(
            steps[:, model.unique_times_.searchsorted(np.linspace(0, 1, 201).round(9), side="right")]
        )
    return incidence(np.stack(hazards, axis=1))[:, -1]


MODELS = {
    "ridge Cox": partial(peer, ridge_cox),
    "survival forest": partial(peer, survival_forest),
    "grnn": served_contender(Recipe.GRNN),
    "blend": served_contender(Recipe.BLEND),
}


def judged(spec: Spec, risks: np.ndarray, cohort: Cohort) -> list[float]:
    evaluator = evaluator_for(spec.outcome)
    figures = evaluator.figures(evaluator.pair_values(risks, cohort))
    return [figures.auc.value, figures.brier.value, figures.observed_to_expected.value]


def held_out(folder: Path, table: str) -> list[list[float]]:
    spec, cohort, _ = read_follow_up(folder, table)
    folds = published_folds(cohort)
    parts = [
        [model(spec, cohort.take(kept), cohort.take(held)) for kept, held in folds]
        for model in MODELS.values()
    ]
    return [judged(spec, in_row_order(folds, risks), cohort) for risks in parts]


def accuracy(folder: Path) -> None:
    figures = np.array(run_in_parallel([partial(held_out, folder, table) for table in HORIZONS], None))
    ratios = figures[:, :, 1] / figures[:, :1, 1]
    rows = [
        [table, *(f"{a:.3f} / {b:.4f} / {c:.2f}" for a, b, c in own)]
        for table, own in zip(HORIZONS, figures, strict=True)
    ]
    rows.append(["mean AUC", *(f"{mean:.3f}" for mean in figures[:, :, 0].mean(axis=0))])
    rows.append(["Brier over Cox", *(f"{ratio:.3f}" for ratio in np.exp(np.log(ratios).mean(axis=0)))])
    rows.append(["on its worst table", *(f"{ratio:.3f}" for ratio in ratios.max(axis=0))])
    print_table(["AUC / Brier / observed over expected", *MODELS], rows)


def new_centre(folder: Path, centre: str) -> np.ndarray:
    """Brier scores for 30 and 80 uploaded rows: with no upload, a pooled Cox refit, and the site layer."""
    spec, cohort, sites = read_follow_up(folder, "dialysis", most_rows=None)
    training = cohort.take(np.random.default_rng(0).permutation(np.flatnonzero(sites != centre))[:900])
    fitted, own = fit(spec, training), cohort.take(np.flatnonzero(sites == centre))
    bundle = Bundle("benchmark", fitted.spec, fitted.model, {})

    def briers(rows: int, seed: int) -> list[float]:
        order = np.random.default_rng(seed).permutation(len(own))
        upload, others = own.take(order[:rows]), own.take(order[rows : rows + 500])
        is_own = [np.arange(len(training) + rows) >= len(training)], [np.ones(len(others))]
        risks = [
            fitted.model.predict(others).values,
            peer(ridge_cox, spec, training + upload, others, is_own),
            SiteModel.fit(bundle, upload).estimate(others).values,
        ]
        return [judged(spec, each, others)[1] for each in risks]

    return np.array([np.mean([briers(rows, seed) for seed in range(DRAWS)], axis=0) for rows in (30, 80)])


def onboarding(folder: Path) -> None:
    names, sizes = np.unique(read_follow_up(folder, "dialysis", most_rows=None)[2], return_counts=True)
    jobs = [partial(new_centre, folder, centre) for centre in names[np.argsort(-sizes, kind="stable")[:4]]]
    means = np.mean(run_in_parallel(jobs, None), axis=0)
    print_table(
        ["rows", "no upload", "pooled Cox refit", "site layer"],
        [[rows, *(f"{brier:.4f}" for brier in own)] for rows, own in zip((30, 80), means, strict=True)],
    )


def cpu_seconds(work, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = process_time()
        work()
        times.append(process_time() - start)
    return float(np.median(times))


def costs(spec: Spec, cohort: Cohort) -> np.ndarray:
    """CPU seconds to train, and to score one case."""
    fitted = fit(spec, cohort)
    site = SiteModel.fit(Bundle("benchmark", fitted.spec, fitted.model, {}))
    values = zip(spec.features, cohort.rows[0].tolist(), strict=True)
    features = {
        f.name: f.categories[int(v)].name if f.categories else v for f, v in values if not np.isnan(v)
    }
    with threadpool_limits(1):
        scoring = cpu_seconds(lambda: [site.predict([Case(features, {})]) for _ in range(100)], 20) / 100
    return np.array([cpu_seconds(partial(fit, spec, cohort), 3), scoring])


def cost(folder: Path) -> None:
    rows = []
    for table in ("smart", "mgus"):
        spec, cohort, _ = read_follow_up(folder, table)
        as_classes = replace(
            spec, outcome=Outcome("outcome", TaskKind.TWO_CLASSES, classes=spec.outcome.classes[:2])
        )
        ours = costs(spec, cohort)
        usual = costs(as_classes, replace(cohort, outcomes=1.0 * (cohort.outcomes == 1), days=None))
        rows.append(
            [
                table,
                f"{ours[0]:.2f}",
                f"{ours[0] / usual[0]:.2f}",
                f"{ours[1] * 1e6:.0f}",
                f"{ours[1] / usual[1]:.2f}",
            ]
        )
    print_table(["1,000 rows of", "training, s", "over two classes", "a score, µs", "over two classes"], rows)

    spec, cohort, _ = read_follow_up(folder, "smart", most_rows=None)
    random = np.random.default_rng(0)
    cohort = cohort.take(random.integers(len(cohort), size=50_000))
    seconds = cpu_seconds(
        partial(fit, spec, replace(cohort, days=cohort.days * random.lognormal(0, 0.05, 50_000))), 1
    )
    print(f"50,000 rows: {seconds:.0f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    tables = tables_folder(__doc__)
    for part in (accuracy, onboarding, cost):
        part(tables)
