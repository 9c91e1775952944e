"""How often a risk's 90% interval holds the true risk, and how wide it is, in simulations on real rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from hospitals import print_table, tables_folder
from public_tables import read_follow_up, read_public
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import Spec
from nearcase.tasks import task_of
from nearcase.training.fitting.columns import plain_columns
from nearcase.training.fitting.fit import fit
from nearcase.training.validation.baselines import BASELINES
from nearcase.training.validation.folds import run_in_parallel

TWO_CLASSES = ("gusto", "ist_hospitals", "nhanes_checkup")
FOLLOW_UP = ("flchain", "smart", "support")
SIZES = (200, 800)
DRAWS = 6
UPLOADED_ROWS = 80
BOOSTING = {"max_iter": 150, "learning_rate": 0.04, "max_depth": 3, "min_samples_leaf": 30, "random_state": 0}

Truth = Callable[[Spec, Cohort, np.ndarray], np.ndarray]


def blend(spec: Spec, train: Cohort, rows: np.ndarray) -> np.ndarray:
    return fit(spec, train).model.predict(EncodedCases(rows)).values


def regression(spec: Spec, train: Cohort, rows: np.ndarray) -> np.ndarray:
    return BASELINES[spec.outcome.task](spec, train, EncodedCases(rows))


def boosted(spec: Spec, train: Cohort, rows: np.ndarray) -> np.ndarray:
    z, queries = map(plain_columns(spec, train.rows).transform, (train.rows, rows))
    if train.days is None:
        return HistGradientBoostingClassifier(**BOOSTING).fit(z, train.outcomes).predict_proba(queries)[:, 1]
    task = task_of(spec.outcome)
    events, exposures = task.targets(train).T + np.array([[0], [0.01]])
    model = HistGradientBoostingRegressor(loss="poisson", **BOOSTING).fit(z, events / exposures, exposures)
    return task.trainer.calibrate(train, np.log(model.predict(z))[:, None]).values(
        np.log(model.predict(queries))[:, None]
    )


def with_outcomes(spec: Spec, cohort: Cohort, risks: np.ndarray, random: np.random.Generator) -> Cohort:
    """Outcomes drawn from these risks. Follow-up has constant hazards, and ends evenly over 2.5 horizons."""
    if cohort.days is None:
        return replace(cohort, outcomes=1.0 * (random.random(len(risks)) < risks))
    ends = np.array([random.uniform(0, 2.5, len(risks)), random.exponential(-1 / np.log1p(-risks))])
    days = task_of(spec.outcome).horizon.days * ends.min(axis=0)
    return replace(cohort, outcomes=1.0 * ends.argmin(axis=0), days=days)


def measured(site: SiteModel, rows: np.ndarray, risks: np.ndarray) -> list[float]:
    low, high = site.estimate(EncodedCases(rows), with_intervals=True).interval_ends.T
    return [np.mean((low <= risks) & (risks <= high)), np.mean(high - low)]


def one_draw(spec: Spec, cohort: Cohort, risks: np.ndarray, size: int, seed: int) -> list[float]:
    """Coverage and width as trained, and after an upload from a site whose logits are shifted and tilted."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(cohort))
    training, upload, others = np.split(order, [size, size + UPLOADED_ROWS])
    fitted = fit(spec, with_outcomes(spec, cohort, risks, random).take(training), fold=True)
    bundle = Bundle("benchmark", fitted.spec, fitted.model, {})
    z = np.clip(plain_columns(spec, cohort.rows).transform(cohort.rows), -3, 3)
    tilt = z @ random.normal(0, 0.3 / np.sqrt(z.shape[1]), z.shape[1])
    at_site = expit(logit(risks) + random.normal(0, 0.7) + tilt)
    site = SiteModel.fit(bundle, with_outcomes(spec, cohort, at_site, random).take(upload))
    rows = cohort.rows[others]
    return measured(SiteModel.fit(bundle), rows, risks[others]) + measured(site, rows, at_site[others])


def simulation(folder: Path, table: str, truth: Truth) -> np.ndarray:
    """The truth is fitted on some patients and gives the risks of the others, who alone are then used."""
    spec, cohort = (
        read_public(folder, table, 4000) if table in TWO_CLASSES else read_follow_up(folder, table, 4000)[:2]
    )
    first, second = np.split(
        np.random.default_rng(0).permutation(len(cohort)), [min(2500, len(cohort) - 1200)]
    )
    others = cohort.take(second)
    risks = truth(spec, cohort.take(first), others.rows).clip(1e-5, 1 - 1e-5)
    return np.array(
        [
            np.mean([one_draw(spec, others, risks, size, seed) for seed in range(DRAWS)], axis=0)
            for size in SIZES
        ]
    )


def main() -> None:
    folder = tables_folder(__doc__)
    cases = list(product((*TWO_CLASSES, *FOLLOW_UP), (blend, regression, boosted)))
    results = run_in_parallel([partial(simulation, folder, *case) for case in cases], None)
    print_table(
        [
            "coverage / width",
            "truth",
            *(f"{size} rows{after}" for size in SIZES for after in ("", ", then an upload")),
        ],
        [
            [table, truth.__name__, *(f"{held:.0%} / {width:.2f}" for held, width in figures.reshape(-1, 2))]
            for (table, truth), figures in zip(cases, results, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
