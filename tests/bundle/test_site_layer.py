from itertools import product

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax

from nearcase.bundle.site_model.layer import SiteLayer, SiteRows
from nearcase.kernels.newton import Bernoulli
from nearcase.tasks.task import SiteTarget

SCALES = np.array([0.9, 0.5, 0.2])


def site_rows(count, seed=0, shift=1.0):
    """The model's logits, the columns, and outcomes that the model is wrong about."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(count, 3))
    logits = 1.5 * z[:, 0] - 0.5
    return logits, z, (rng.random(count) < expit(logits + shift * (1 + z[:, 1]))).astype(float)


def correction(layer, links, z, leave_out=None):
    return layer.correction(layer.terms.of(links, z), leave_out)


def fit(logits, z, outcomes, patients=None, oversampling=0.0):
    patients = np.arange(len(z)) if patients is None else patients
    rows = SiteRows(
        logits,
        z,
        SiteTarget(Bernoulli(), outcomes, np.zeros(len(z))),
        patients,
        trained_on=np.zeros(len(z), dtype=bool),
    )
    return SiteLayer.fit(rows, SCALES, oversampling)


def gaussian_process(logits, z, outcomes, new_logits, new_z):
    """The correction by Rasmussen and Williams's algorithms 3.1 and 3.2, in function space."""

    def covariance(f, x, s0, s1, s2, s3):
        distances = (((x[:, None] - z) * SCALES) ** 2).sum(axis=2)
        slope = np.outer(f - logits.mean(), logits - logits.mean())
        return s0**2 + s1**2 * slope + s2**2 * x @ z.T / 3 + s3**2 * np.exp(-distances / 2)

    def log_likelihood(g):
        return np.log(np.where(outcomes == 1, expit(logits + g), expit(-logits - g))).sum()

    corrections, evidence = [np.zeros(len(new_z))], [np.log(0.3) + log_likelihood(0)]
    for spreads in product((0.1, 0.5, 1.5), (0.05, 0.25), (0.1, 0.7, 2.0), (0, 0.5)):
        prior, g = covariance(logits, z, *spreads), np.zeros(len(z))
        for _ in range(30):
            p = expit(logits + g)
            b = np.eye(len(z)) + (p * (1 - p))[:, None] * prior
            alpha = np.linalg.solve(b, p * (1 - p) * g + outcomes - p)
            g = prior @ alpha
        weight = 0.7 * (0.1 if spreads[2] == 2 else 1) / (3 * 2 * 2.1 * 2)
        evidence.append(np.log(weight) + log_likelihood(g) - alpha @ g / 2 - np.linalg.slogdet(b)[1] / 2)
        corrections.append(covariance(new_logits, new_z, *spreads) @ alpha)
    return softmax(evidence) @ np.array(corrections)


@pytest.mark.parametrize(("count", "tolerance"), [(1, 1e-3), (30, 0.005), (150, 0.01)])
def test_the_correction_is_that_of_the_gaussian_process(count, tolerance):
    rows, (new_logits, new_z, _) = site_rows(count), site_rows(40, seed=1)
    expected = gaussian_process(*rows, new_logits, new_z)
    assert correction(fit(*rows), new_logits, new_z) == pytest.approx(expected, abs=tolerance)


def test_many_rows_give_the_true_correction():
    logits, z, _ = site_rows(200, seed=1)
    errors = correction(fit(*site_rows(5000)), logits, z) - (1 + z[:, 1])
    assert np.abs(errors).mean() < 0.1


def test_a_site_that_was_fine_is_moved_less_than_by_refitting_the_intercept():
    def intercept(logits, _, outcomes):
        return brentq(lambda shift: (outcomes - expit(logits + shift)).sum(), -10, 10)

    logits, z, _ = site_rows(100, seed=99)
    uploads = [site_rows(30, seed, shift=0) for seed in range(40)]
    moved = np.mean([correction(fit(*upload), logits, z) ** 2 for upload in uploads])
    assert moved < 0.75 * np.mean([intercept(*upload) ** 2 for upload in uploads])


@pytest.mark.parametrize(("count", "visits"), [(20, 1), (80, 1), (80, 4), (400, 20)])
def test_leaving_a_patient_out_is_close_to_refitting_without_them(count, visits):
    logits, z, outcomes = site_rows(count)
    patients = np.arange(count) // visits
    layer = fit(logits, z, outcomes, patients)
    left_out = expit(logits + correction(layer, logits, z, leave_out=patients))
    seen = expit(logits + correction(layer, logits, z))

    refitted = np.empty(count)
    for patient in range(10):
        own = patients == patient
        others = fit(logits[~own], z[~own], outcomes[~own], patients[~own])
        refitted[own] = expit(logits[own] + correction(others, logits[own], z[own]))
    checked = patients < 10
    assert left_out[checked] == pytest.approx(refitted[checked], abs=0.01)
    assert np.abs(left_out - refitted)[checked].mean() < 0.15 * np.abs(seen - refitted)[checked].mean()


def test_rows_chosen_by_outcome_teach_nothing_about_the_base_rate():
    logits, z, outcomes = site_rows(6000, shift=0)
    # Keeping a fifth of the controls multiplies every row's odds by five.
    kept = (outcomes == 1) | (np.arange(6000) % 5 == 0)
    layer = fit(logits[kept], z[kept], outcomes[kept], oversampling=np.log(5))
    assert np.abs(correction(layer, logits, z)).mean() < 0.1


def test_a_model_that_is_sure_and_wrong_is_corrected():
    _, z, _ = site_rows(40)
    logits, outcomes = np.full(40, -13.0), np.tile([1.0, 0.0], 20)
    risks = expit(logits + correction(fit(logits, z, outcomes), logits, z))
    assert 0.3 < risks.mean() < 0.55


def test_thirty_visits_of_one_patient_move_a_site_far_less_than_thirty_patients():
    logits, z, _ = site_rows(30)
    one, thirty = (
        correction(fit(logits, z, np.ones(30), patients), logits, z).mean()
        for patients in (np.zeros(30, dtype=int), np.arange(30))
    )
    assert 0 < one < thirty / 5
