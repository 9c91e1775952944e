"""Which of a large memory's samples are fitted whole. The few after them only update that fit.

The split depends on nothing but the samples, so every server makes the same one.
"""

import numpy as np

from nearcase.bundle.site_model.options import SiteOptions
from nearcase.domain.cases.cohort import Cohort
from nearcase.tasks.task import SiteTarget

# Up to this many samples, a whole fit is quick. Beyond it, they settle so many at a time.
ALWAYS_WHOLE = 2048
AT_A_TIME = 64
# The update takes the settled rows' likelihood to be normal, which holds only while the links hardly move.
MOST_MOVED = 0.05
# More rows than this that are unlike any remembered must join the kernel memory at once.
MOST_UNFAMILIAR = 8


def settled_among(samples: Cohort, options: SiteOptions) -> Cohort:
    """The first samples, or `samples` itself. A case-control row changes every other row's offset."""
    left = len(samples) % AT_A_TIME
    if len(samples) <= ALWAYS_WHOLE or not left or options.prevalence is not None:
        return samples
    return samples.take(np.arange(len(samples) - left))


def are_equal(first: Cohort, second: Cohort) -> bool:
    """Whether they are the same bit for bit, as bounds must be."""
    arrays = (first.rows, second.rows), (first.outcomes, second.outcomes), (first.days, second.days)
    return first.patient_ids == second.patient_ids and all(
        one is other or np.asarray(one).tobytes() == np.asarray(other).tobytes() for one, other in arrays
    )


def last_of(target: SiteTarget, count: int) -> SiteTarget:
    return target._replace(outcomes=target.outcomes[-count:], offsets=target.offsets[-count:])
