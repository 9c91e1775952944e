"""False alarms and catches of `quality`, on simulated streams of real patients.

A stream is looked at after every 50 patients, and counts as alarmed if any look raises the alarm.
"""

from dataclasses import replace
from time import process_time

import numpy as np
from hospitals import TABLES, Hospital, hospitals, print_table, tables_folder
from scipy.special import expit, logit

from nearcase.bundle.site_model import SiteModel
from nearcase.domain.cases.cohort import Cohort
from nearcase.evaluation.forecasts.risks import miscalibration
from nearcase.evaluation.metrics.scored import Scored
from nearcase.evaluation.monitoring.drift import Reference, ScoreLog, judge_drift
from nearcase.evaluation.monitoring.quality import judge_quality

STREAMS = 25
LENGTH = 1000
LOOK_EVERY = 50
UPLOADS = (30, 80)


def log_of(site: SiteModel, stream: Cohort, patients: np.ndarray | None = None) -> ScoreLog:
    estimates, order = site.estimate(stream.rows), np.arange(len(stream))
    patients = order if patients is None else patients
    current = np.ones(len(stream), dtype=bool)
    risks, days = estimates.values[:, None], np.full(len(stream), np.nan)
    return ScoreLog(
        stream.rows, risks, order * 600.0, patients, estimates.unfamiliar, current, stream.outcomes, days
    )


def alarms(site: SiteModel, log: ScoreLog, looks) -> bool:
    reference = Reference.of(site.bundle.model.training, site.samples, len(site.samples), None)
    firsts = (ScoreLog(*(array[:seen] for array in vars(log).values())) for seen in looks)
    return any(judge_drift(site.bundle.spec, first, reference).alarm for first in firsts)


def drift_trial(hospital: Hospital, uploaded: int, seed: int) -> dict[str, bool]:
    """Patients are drawn with replacement: from the hospital if it has uploaded, or else from training's."""
    rng = np.random.default_rng(seed)
    population = hospital.patients if uploaded else hospital.trained_population

    def draw(count: int) -> Cohort:
        return population.take(rng.integers(len(population), size=count))

    site, looks = SiteModel.fit(hospital.bundle, draw(uploaded)), range(LOOK_EVERY, LENGTH + 1, LOOK_EVERY)
    # A few patients make most of the visits.
    frequent = rng.zipf(1.3, LENGTH) % LENGTH

    def caught(factor: float, within: int) -> bool:
        stream = draw(200) + hospital.in_another_unit(draw(within), factor, seed)
        return alarms(site, log_of(site, stream), [len(stream)])

    return {
        "no drift": alarms(site, log_of(site, draw(LENGTH)), looks),
        "no drift, repeated visits": alarms(site, log_of(site, draw(LENGTH).take(frequent), frequent), looks),
        "a column ÷ 10, after 50 patients": caught(0.1, 50),
        "a column ÷ 10, after 100": caught(0.1, 100),
        "a column × 2.2, after 100": caught(2.2, 100),
    }


def calibration_trial(hospital: Hospital, seed: int) -> dict[str, bool]:
    """Outcomes are drawn from the model's own risks, as they are or with a known fault."""
    rng = np.random.default_rng([seed, len(hospital.patients)])
    risks = rng.choice(hospital.bundle.model.predict(hospital.patients.rows).values, LENGTH)

    def alarmed(truth: np.ndarray, length: int) -> bool:
        scored = Scored(risks, (rng.random(LENGTH) < truth).astype(float))
        return any(
            miscalibration(scored.take(np.arange(n))) for n in range(LOOK_EVERY, length + 1, LOOK_EVERY)
        )

    return {
        "right risks, 1,000 outcomes": alarmed(risks, LENGTH),
        "odds doubled, 300 outcomes": alarmed(expit(logit(risks) + np.log(2)), 300),
        "odds doubled, 1,000 outcomes": alarmed(expit(logit(risks) + np.log(2)), LENGTH),
    }


def tabulate(title: str, trials: dict[str, list[dict[str, bool]]]) -> None:
    names = next(iter(trials.values()))[0]
    shares = [
        [name, *(f"{np.mean([t[name] for t in each]):.1%}" for each in trials.values())] for name in names
    ]
    print_table([title, *trials], shares)


def cost(hospital: Hospital) -> None:
    site, lines = SiteModel.fit(hospital.bundle), []
    reference, scored = Reference(site.model.training, "training"), log_of(site, hospital.patients)
    for count in (10_000, 100_000, 1_000_000):
        picks, order = np.random.default_rng(0).integers(len(hospital.patients), size=count), np.arange(count)
        log = ScoreLog(*(array[picks] for array in vars(scored).values()))
        log = replace(log, times=order * 60.0, patients=order)
        start = process_time()
        judge_quality(hospital.bundle.spec, site.model.task, site.model.training, log, reference)
        lines.append([f"{count:,}", f"{process_time() - start:.2f}"])
    print_table(["scores, each with an outcome", "CPU seconds"], lines)


def main(sites: list[Hospital]) -> None:
    tabulate(
        "streams that alarm",
        {
            f"{rows} rows uploaded" if rows else "no upload": [
                drift_trial(site, rows, seed) for site in sites for seed in range(STREAMS)
            ]
            for rows in (0, *UPLOADS)
        },
    )
    tabulate(
        "streams told to upload again",
        {
            table: [
                calibration_trial(s, seed) for s in sites if s.table == table for seed in range(4 * STREAMS)
            ]
            for table in TABLES
        },
    )
    cost(sites[0])


if __name__ == "__main__":
    main(list(hospitals(tables_folder(__doc__))))
