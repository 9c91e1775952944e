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
from nearcase.evaluation.metrics.subgroups import subgroup_masks
from nearcase.evaluation.monitoring.drift import DriftReference, ScoreLog, detect_drift
from nearcase.evaluation.monitoring.quality import assess_quality
from nearcase.evaluation.monitoring.status import Status

STREAMS = 25
STATUS_STREAMS = 15
LENGTH = 1000
LOOK_EVERY = 50
UPLOADS = (30, 80)
ALARMS = (Status.UPLOAD_AGAIN, Status.SUBGROUP_OFF, Status.POOR_DISCRIMINATION)


def log_of(site: SiteModel, stream: Cohort, patients: np.ndarray | None = None) -> ScoreLog:
    estimates, order = site.estimate(stream), np.arange(len(stream))
    patients = order if patients is None else patients
    current = np.ones(len(stream), dtype=bool)
    risks, days = estimates.values[:, None], np.full(len(stream), np.nan)
    return ScoreLog(
        stream.rows, risks, order * 600.0, patients, estimates.unfamiliar, current, stream.outcomes, days
    )


def alarms(site: SiteModel, log: ScoreLog, looks) -> bool:
    reference = DriftReference.of(site.bundle.model.training, site.samples, len(site.samples), None)
    firsts = (ScoreLog(*(array[:seen] for array in vars(log).values())) for seen in looks)
    return any(detect_drift(site.bundle.spec, first, reference).alarm for first in firsts)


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


def status_trial(hospital: Hospital, seed: int) -> dict[str, bool]:
    """Outcomes are drawn from the model's own risks, as they are or with a known fault."""
    rng, site = np.random.default_rng([seed, len(hospital.patients)]), SiteModel.fit(hospital.bundle)
    spec, training = hospital.bundle.spec, site.model.training
    usual, own = (
        log_of(site, each.take(rng.integers(len(each), size=LENGTH)))
        for each in (hospital.trained_population, hospital.patients)
    )
    risks = usual.forecasts[:, 0]
    groups = [among for levels in subgroup_masks(spec, usual.rows).values() for among in levels.values()]
    large = [among for among in groups if 0.25 <= among.mean() <= 0.75]
    signs = np.where(large[rng.integers(len(large))], 1, -1)

    def statuses(log: ScoreLog, truth: np.ndarray, looks) -> set[Status]:
        log = replace(log, outcomes=(rng.random(LENGTH) < truth).astype(float))
        firsts = (ScoreLog(*(array[:seen] for array in vars(log).values())) for seen in looks)
        reference = DriftReference(training, "training")
        return {assess_quality(spec, site.model.task, training, first, reference).status for first in firsts}

    right = statuses(usual, risks, range(LOOK_EVERY, LENGTH + 1, LOOK_EVERY))
    doubled, split = (expit(logit(risks) + by * np.log(2)) for by in (1, signs))
    # Risks that differ a little, about the right mean, and say nothing of the patient.
    flat = replace(usual, forecasts=expit(logit(risks.mean()) + rng.normal(0, 0.05, (LENGTH, 1))))
    faults = {
        "odds doubled": (usual, doubled),
        "odds doubled in a group, and halved in the rest": (usual, split),
        "risks that rank nobody": (flat, risks),
    }
    return {
        **{f"right risks, any look: `{status}`": status in right for status in ALARMS},
        "right risks, any look: any of these": bool(right & set(ALARMS)),
        "right risks for another hospital's patients, 300 outcomes": bool(
            statuses(own, own.forecasts[:, 0], [300]) & set(ALARMS)
        ),
        **{
            f"{name}, {count:,} outcomes": bool(statuses(*fault, [count]) & set(ALARMS))
            for name, fault in faults.items()
            for count in (300, LENGTH)
        },
    }


def tabulate(title: str, trials: dict[str, list[dict[str, bool]]]) -> None:
    names = next(iter(trials.values()))[0]
    shares = [
        [name, *(f"{np.mean([t[name] for t in each]):.1%}" for each in trials.values())] for name in names
    ]
    print_table([title, *trials], shares)


def cost(hospital: Hospital) -> None:
    site, lines = SiteModel.fit(hospital.bundle), []
    reference, scored = DriftReference(site.model.training, "training"), log_of(site, hospital.patients)
    for count in (10_000, 100_000, 1_000_000):
        picks, order = np.random.default_rng(0).integers(len(hospital.patients), size=count), np.arange(count)
        log = ScoreLog(*(array[picks] for array in vars(scored).values()))
        log = replace(log, times=order * 60.0, patients=order)
        start = process_time()
        assess_quality(hospital.bundle.spec, site.model.task, site.model.training, log, reference)
        lines.append([f"{count:,}", f"{process_time() - start:.2f}"])
    print_table(["scores, each with an outcome", "CPU seconds"], lines)


def tabulate_statuses(sites: list[Hospital]) -> None:
    trials = {
        table: [status_trial(s, seed) for s in sites if s.table == table for seed in range(STATUS_STREAMS)]
        for table in TABLES
    }
    tabulate("streams whose status alarms", trials)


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
    tabulate_statuses(sites)
    cost(sites[0])


if __name__ == "__main__":
    main(list(hospitals(tables_folder(__doc__))))
