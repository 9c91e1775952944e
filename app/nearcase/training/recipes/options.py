"""The recipes and their options. The command line reads this for --help, so it imports nothing heavy."""

from dataclasses import dataclass
from enum import StrEnum

from nearcase.domain.errors import InvalidInput

LEAST_CENTRES = 10
_INAPPLICABLE = {
    "published_recipes": "This recipe cannot allow for censoring. Choose blend, grnn or regression.",
    "prevalence": "A prevalence applies only to an outcome of two classes. Leave it out.",
    "imbalance": "--imbalance and --sigma-metric apply only to classes. Leave them out.",
    "log_outcome": "--log-outcome needs an outcome that is a number above 0 in every row.",
}


class Recipe(StrEnum):
    BLEND = "blend"
    GRNN = "grnn"
    REGRESSION = "regression"
    TEXTBOOK = "textbook"
    CACC_FOREST = "cacc-forest"


class SigmaMetric(StrEnum):
    AUC = "auc"
    F1 = "f1"


class Imbalance(StrEnum):
    NONE = "none"
    WEIGHTS = "weights"
    SMOTE = "smote"


@dataclass(frozen=True)
class TrainingOptions:
    recipe: Recipe = Recipe.BLEND
    # The true event rate, where the table is a case-control sample.
    prevalence: float | None = None
    sigma_metric: SigmaMetric = SigmaMetric.AUC
    imbalance: Imbalance = Imbalance.NONE
    log_outcome: bool = False
    # Merges the memory into this many weighted centres.
    prune_to: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise InvalidInput("The prevalence is a share between 0 and 1. Write 5% as 0.05.")
        if self.prune_to is not None and self.prune_to < LEAST_CENTRES:
            raise InvalidInput(f"A memory cannot be pruned to fewer than {LEAST_CENTRES} centres.")
        if not 0 <= self.seed < 2**32:
            raise InvalidInput(f"The seed is a whole number from 0 to {2**32 - 1}.")
        textbook_options = {
            "--sigma-metric": self.sigma_metric != SigmaMetric.AUC,
            "--imbalance": self.imbalance != Imbalance.NONE,
            "--log-outcome": self.log_outcome,
            "--prune-to": self.prune_to is not None,
        }
        given = [name for name, is_given in textbook_options.items() if is_given]
        if given and self.recipe != Recipe.TEXTBOOK:
            raise InvalidInput(
                f"{given[0]} belongs to the textbook recipe. Add --recipe textbook, or leave it out."
            )

    def check_among(self, applicable: frozenset[str]) -> None:
        """Raises InvalidInput for an option that is given, and that the outcome's task does not take."""
        given = {
            "prevalence": self.prevalence is not None,
            "imbalance": self.sigma_metric != SigmaMetric.AUC or self.imbalance != Imbalance.NONE,
            "log_outcome": self.log_outcome,
            "published_recipes": self.recipe in (Recipe.TEXTBOOK, Recipe.CACC_FOREST),
        }
        for name, complaint in _INAPPLICABLE.items():
            if given[name] and name not in applicable:
                raise InvalidInput(complaint)


DEFAULT_OPTIONS = TrainingOptions()
