"""Pang, Hu and Yin's (2020) experiment: a forest with and without CACC, over 50 random 4:1 splits."""

from functools import partial
from time import process_time

import numpy as np
from hospitals import print_table, tables_folder
from public_tables import read_public
from sklearn.metrics import recall_score
from sklearn.model_selection import ShuffleSplit

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.estimators.cacc import CACC
from nearcase.estimators.forest import ForestClassifier
from nearcase.kernels.standardiser import VALUE
from nearcase.training.fitting.columns import plain_columns
from nearcase.training.validation.folds import run_in_parallel

TABLES = ("pima", "statlog_heart", "wdbc")
SPLITS = ShuffleSplit(50, test_size=0.2, random_state=0)
TREES = 100


def trial(spec: Spec, cohort: Cohort, train: np.ndarray, test: np.ndarray, cut: bool) -> list[float]:
    """Milliseconds to cut and to grow, then accuracy, sensitivity and specificity."""
    columns = plain_columns(spec, cohort.rows[train])
    z, numbers, outcomes = columns.transform(cohort.rows), columns.level == VALUE, cohort.outcomes
    start = process_time()
    if cut:
        z[:, numbers] = CACC().fit(z[train][:, numbers], outcomes[train]).transform(z[:, numbers])
    cut_at = process_time()
    forest = ForestClassifier(TREES).fit(z[train], outcomes[train])
    grown_at = process_time()
    predicted = forest.predict(z[test])
    specificity, sensitivity = recall_score(outcomes[test], predicted, average=None)
    accuracy = np.mean(predicted == outcomes[test])
    return [1000 * (cut_at - start), 1000 * (grown_at - cut_at), accuracy, sensitivity, specificity]


def main() -> None:
    folder, lines = tables_folder(__doc__), []
    for table in TABLES:
        spec, cohort = read_public(folder, table)
        splits = list(SPLITS.split(cohort.rows))
        jobs = [partial(trial, spec, cohort, *split, cut) for split in splits for cut in (False, True)]
        means = np.reshape(run_in_parallel(jobs, None), (len(splits), 2, -1)).mean(axis=0)
        for forest, (cutting, growing, *shares) in zip(("plain", "CACC"), means, strict=True):
            lines.append(
                [table, forest, f"{cutting:.0f}", f"{growing:.0f}", *(f"{share:.3f}" for share in shares)]
            )
    print_table(
        ["table", "forest", "cutting, ms", "growing, ms", "accuracy", "sensitivity", "specificity"], lines
    )


if __name__ == "__main__":
    main()
