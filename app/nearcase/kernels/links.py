"""The scale on which a model's members are added up.

Targets have a column for each class, one-hot, or a single column for a number. The link is a
log-probability for classes, up to a constant in each row, and the number itself otherwise.
"""

import numpy as np

from nearcase.kernels.arrays import Floats

# The share of every mean that is spread evenly over the classes, so that no member is ever certain.
DOUBT = 0.004


def link_of(means: Floats) -> Floats:
    outputs = means.shape[1]
    return means if outputs == 1 else np.log(means * (1 - DOUBT) + DOUBT / outputs)


def mean_of(link: Floats) -> Floats:
    if link.shape[1] == 1:
        return link
    odds = np.exp(link - link.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities
