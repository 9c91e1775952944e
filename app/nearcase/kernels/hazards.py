"""Hazards from follow-up. `times` is how long each row was followed, and `events` is 1 where one ended it."""

import numpy as np

from nearcase.kernels.arrays import Bools, Floats
from nearcase.kernels.newton import Observations, Poisson

# Stands for no exposure at all, and has a logarithm.
LEAST_EXPOSURE = 1e-9
# Refitting the weights and the baseline in turn converges on Cox's estimate, to three digits in this many.
COX_ROUNDS = 6
# A hazard's shape is level within each of so many pieces, and each is drawn to the mean by so many events.
SHAPE_PIECES = 5
SHAPE_PRIOR_EVENTS = 3.0


def cumulative_hazard(times: Floats, events: Floats, at: Floats, link: Floats | None = None) -> Floats:
    """Breslow's baseline, shaped as `at`, for these log relative hazards, or else Nelson and Aalen's.

    Tied events leave the risk set by equal shares (Efron 1977), or whole years would understate the hazard.
    """
    risks = np.ones(len(times)) if link is None else np.exp(link)
    distinct, places = np.unique(times, return_inverse=True)
    at_risk = np.bincount(places, risks)[::-1].cumsum()[::-1]
    counts, leaving = np.bincount(places, events), np.bincount(places, events * risks)
    ended = np.sort(places[events > 0])
    earlier_ties = np.arange(len(ended)) - (counts.cumsum() - counts)[ended]
    steps = 1 / (at_risk[ended] - earlier_ties / counts[ended] * leaving[ended])
    return np.append(0, steps.cumsum())[distinct[ended].searchsorted(at, side="right")]


def hazard_shape(times: Floats, events: Floats, hazards: Floats, at: Floats) -> Floats:
    """The share of the hazard from time 0 to 1 before each time, shaped as `at`. It is even without events.

    `hazards` are the rows' relative hazards, and no time is over 1.
    """
    edges = np.linspace(0, 1, SHAPE_PIECES + 1)
    exposures = hazards @ np.clip(times[:, None] - edges[:-1], 0, 1 / SHAPE_PIECES)
    observed = np.bincount(edges[1:-1].searchsorted(times), events, SHAPE_PIECES)
    expected = exposures * events.sum() / max(exposures.sum(), LEAST_EXPOSURE)
    rates = (observed + SHAPE_PRIOR_EVENTS) / (expected + SHAPE_PRIOR_EVENTS)
    return np.asarray(np.interp(at, edges, np.append(0, rates.cumsum()) / rates.sum()))


def partial_likelihood(link: Floats, times: Floats, events: Floats) -> tuple[float, Floats]:
    """Cox's (1972) negative log partial likelihood, with Breslow's ties, and its gradient, shaped (rows,)."""
    link = np.maximum(link - link.max(), -300)
    risks, places = np.exp(link), np.unique(times, return_inverse=True)[1]
    at_risk, counts = np.bincount(places, risks)[::-1].cumsum()[::-1], np.bincount(places, events)
    loss = float(counts @ np.log(at_risk) - events @ link)
    return loss, risks * (counts / at_risk).cumsum()[places] - events


def cox_observations(design: Floats, times: Floats, events: Floats, precision: Floats) -> Observations:
    """The Poisson regression whose exposures are the baseline of a ridge Cox model, and which so equals it.

    The design's first column is its intercept.
    """
    weights = np.zeros(design.shape[1])
    for _ in range(COX_ROUNDS):
        link = design @ weights
        # A tied event was at risk for only a part of the step that it is in, so it takes the step's middle.
        ends, starts = (cumulative_hazard(times, events, at, link) for at in (times, np.nextafter(times, -1)))
        ties = np.unique(times, return_inverse=True)[1]
        tied = np.maximum(np.bincount(ties, events)[ties], 1)
        exposures = ends - events * (ends - starts) * (tied - 1) / (2 * tied)
        offsets = np.log(np.maximum(exposures, LEAST_EXPOSURE))
        observations = Observations(Poisson(), design, events, offsets, np.ones(len(times)))
        weights = observations.mode(precision, weights, tolerance=0.01).weights
    return observations


def cox_information(observations: Observations, weights: Floats, times: Floats) -> Floats:
    """The curvature of the partial likelihood, of shape (weights, weights).

    It is the Poisson regression's, less what the baseline takes up.
    """
    order = np.argsort(-times, kind="stable")
    own = observations.take(order)
    link = own.design @ weights
    risks = own.row_weights * np.exp(np.maximum(link - link.max(), -300))
    last_at_risk = np.searchsorted(-times[order], -times[order], side="right") - 1
    at_risk, events = risks.cumsum()[last_at_risk], own.row_weights * own.outcomes
    means = (own.design * risks[:, None]).cumsum(axis=0)[last_at_risk] / at_risk[:, None]
    expected = risks * np.bincount(last_at_risk, events / at_risk)[::-1].cumsum()[::-1]
    return np.asarray((own.design.T * expected) @ own.design - (means.T * events) @ means)


def incidence(hazards: Floats) -> Floats:
    """The first cause's risk by each time, from cumulative hazards shaped (rows, causes, times) from 0."""
    if hazards.shape[1] == 1:
        return -np.expm1(-hazards[:, 0])
    total = hazards.sum(axis=1)
    shares = np.diff(hazards[:, 0]) / np.maximum(np.diff(total), 1e-300)
    risks = np.zeros_like(total)
    risks[:, 1:] = (-np.diff(np.exp(-total)) * shares).cumsum(axis=1)
    return np.asarray(risks)


def censoring_weights(times: Floats, censored: Bools, until: float) -> Floats:
    """Inverse probability of censoring weights up to `until`, of shape (rows,). A row lost sooner has 0.

    They sum to the number of rows, and the weighted share of events is the Aalen-Johansen estimate. An event
    comes before a censoring at the same time. The longest followed count as followed to `until`.
    """
    lost = censored & (times < min(until, times.max(initial=0)))
    distinct, places = np.unique(times, return_inverse=True)
    losses, later = np.bincount(places, lost, len(distinct)), len(times) - np.bincount(places).cumsum()
    staying = np.divide(later, later + losses, out=np.ones(len(distinct)), where=losses > 0)
    return np.where(lost, 0, 1 / np.append(1, staying.cumprod())[places])
