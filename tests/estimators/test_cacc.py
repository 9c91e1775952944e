import numpy as np
import pytest
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab

from nearcase.estimators.cacc import CACC, cacc_cuts

AGES = np.array([3, 5, 6, 15, 17, 21, 35, 45, 46, 51, 56, 57, 66, 70, 71], dtype=float)
CLASSES = np.array(list("AAABBBCCCBBBAAA"))


def test_the_papers_example_gives_its_cuts_in_its_order():
    expected = [(10.5, 0.5045), (61.5, 0.6473), (28, 0.6612), (48.5, 0.7263)]

    assert np.array(cacc_cuts(AGES, CLASSES)) == pytest.approx(np.array(expected), abs=5e-5)


def test_an_interval_includes_its_upper_end():
    cacc = CACC().fit(AGES[:, None], CLASSES)

    assert cacc.transform([[0], [10.5], [10.6], [50], [99]]).ravel().tolist() == [0, 0, 1, 3, 4]


@pytest.mark.parametrize("seed", range(3))
def test_the_cuts_are_those_of_a_plain_greedy_search(seed):
    random = np.random.default_rng(seed)
    values = random.integers(12, size=70).astype(float)
    labels = np.digitize(values + random.normal(0, 3, 70), [4, 8])

    def coefficient(cuts):
        counts = crosstab(labels, np.digitize(values, sorted(cuts))).count
        scaled = chi2_contingency(counts, correction=False).statistic / np.log(len(cuts) + 2)
        return np.sqrt(scaled / (scaled + len(values)))

    candidates, cuts = list(np.convolve(np.unique(values), [0.5, 0.5], "valid")), []
    while candidates:
        best = max(candidates, key=lambda cut: round(coefficient([*cuts, cut]), 10))
        if len(cuts) >= 2 and coefficient([*cuts, best]) <= coefficient(cuts):
            break
        cuts.append(candidates.pop(candidates.index(best)))

    assert [cut for cut, _ in cacc_cuts(values, labels)] == cuts


def test_a_constant_column_is_one_interval():
    assert CACC().fit(np.ones((15, 1)), CLASSES).transform([[0], [2]]).tolist() == [[0], [0]]
