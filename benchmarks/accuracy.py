"""AUC and Brier score of the recipes and their peers, on ten public clinical tables."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from catboost import CatBoostClassifier
from hospitals import print_table, tables_folder
from public_tables import published_folds, read_public, tables_in
from sklearn.metrics import brier_score_loss, roc_auc_score

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.kernels.folds import Fold
from nearcase.training.fitting.columns import shaped_columns
from nearcase.training.recipes.options import Recipe
from nearcase.training.validation import baselines
from nearcase.training.validation.comparison import raw_textbook, served_contender
from nearcase.training.validation.folds import run_in_parallel


def ridge_on_our_columns(spec: Spec, train: Cohort, test: EncodedCases) -> np.ndarray:
    """Shows how much of the gain is the preprocessing alone."""
    columns = shaped_columns(spec, train.rows)
    numbers = tuple(Feature(str(column), Kind.NUMBER) for column in range(len(columns.source)))
    shaped = replace(train, rows=columns.transform(train.rows))
    return baselines.regression(
        replace(spec, features=numbers), shaped, EncodedCases(columns.transform(test.rows))
    )


MODELS = {
    "ridge": baselines.regression,
    "forest": baselines.random_forest,
    "XGBoost": baselines.xgboost,
    "CatBoost": replace(
        baselines.xgboost, classifier=lambda train: CatBoostClassifier(verbose=0, allow_writing_files=False)
    ),
    "ridge on our columns": ridge_on_our_columns,
    "textbook, raw": raw_textbook,
    **{recipe.value: served_contender(recipe) for recipe in reversed(Recipe)},
}


def judge(model: baselines.Contender, spec: Spec, cohort: Cohort, fold: Fold) -> tuple[float, float]:
    risks, outcomes = model(spec, cohort.take(fold.train), cohort.take(fold.test)), cohort.outcomes[fold.test]
    return roc_auc_score(outcomes, risks), brier_score_loss(outcomes, risks.clip(0, 1))


def figures(folder: Path, table: str) -> np.ndarray:
    """Each model's AUC and Brier score, averaged over the folds."""
    spec, cohort = read_public(folder, table)
    folds = published_folds(cohort)
    jobs = [partial(judge, model, spec, cohort, fold) for model in MODELS.values() for fold in folds]
    return np.reshape(run_in_parallel(jobs, None), (len(MODELS), len(folds), 2)).mean(axis=1)


def main() -> None:
    folder = tables_folder(__doc__)
    tables = tables_in(folder)
    auc, brier = np.array([figures(folder, table) for table in tables]).T
    ratios = brier / brier[0]
    summary = zip(
        MODELS, auc.mean(axis=1), np.exp(np.log(ratios).mean(axis=1)), ratios.max(axis=1), strict=True
    )
    print_table(
        ["model", "mean AUC", "Brier over ridge", "on its worst table"],
        [[name, f"{mean:.4f}", f"{ratio:.3f}", f"{worst:.3f}"] for name, mean, ratio, worst in summary],
    )
    cells = np.strings.mod("%.3f / ", auc.T) + np.strings.mod("%.4f", brier.T)
    print_table(["AUC / Brier", *MODELS], np.column_stack([tables, cells]))


if __name__ == "__main__":
    main()
