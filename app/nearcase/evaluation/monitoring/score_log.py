"""A site's receipts for one model, as the arrays that quality and drift are judged from."""

from dataclasses import dataclass

from nearcase.kernels.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class ScoreLog:
    """One entry for each score that has not been retracted, in any order."""

    # Encoded features.
    rows: Floats
    # As on the receipt, never scored again.
    probabilities: Floats
    # `observed_at`, in seconds since 1970.
    times: Floats
    # One number, from 0 up, for each patient. A score without an identifier has a number of its own.
    patients: Ints
    unfamiliar: Bools
    # Whether it was made under the model and memory that are active now.
    current: Bools
    # NaN, except on the score that counts for an outcome.
    outcomes: Floats
