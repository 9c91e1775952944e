"""What each figure is called and how it is written, for pages and for the terminal."""

from dataclasses import astuple, dataclass
from math import floor, log10

from nearcase.evaluation.evaluators.base import Outline
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.model_card import ContenderComparison, ContenderResult, Figures

ABSENT = "–"


@dataclass(frozen=True)
class Measure:
    attribute: str
    label: str
    short_label: str
    meaning: str
    # None for a figure in the outcome's unit, which has no natural scale.
    decimals: int | None
    # Also shown where there is room for a few figures only.
    brief: bool = True

    def value(self, figures: Figures | Outline) -> str:
        """The figure as text, or ABSENT."""
        estimate = self._estimate(figures)
        return ABSENT if estimate is None else self._written(estimate.value, figures)

    def interval(self, figures: Figures | Outline) -> str:
        """Its 95% interval as text, or ""."""
        if (estimate := self._estimate(figures)) is None:
            return ""
        return f"{self._written(estimate.low, figures)} to {self._written(estimate.high, figures)}"

    def _estimate(self, figures: Figures | Outline) -> Estimate | None:
        return (figures.intervals if isinstance(figures, Outline) else vars(figures)).get(self.attribute)

    def _written(self, number: float, figures: Figures | Outline) -> str:
        if (decimals := self.decimals) is None:
            error = vars(figures)["root_mean_squared_error"]
            decimals = _decimals(error.value if isinstance(error, Estimate) else error, digits=3)
        return f"{number:z,.{decimals}f}"


_MEASURES = (
    Measure(
        "auc",
        "AUC",
        "AUC",
        "Area under the ROC curve: how well it ranks patients. 0.5 is chance and 1 is perfect.",
        3,
    ),
    Measure("brier", "Brier score", "Brier", "Mean squared error of the probabilities. Lower is better.", 4),
    Measure("accuracy", "Accuracy", "Accuracy", "How often the likeliest class is the true one.", 3),
    Measure(
        "observed_to_expected",
        "Observed / expected",
        "O/E",
        "Above 1, there were more events than predicted.",
        2,
    ),
    Measure(
        "calibration_slope",
        "Calibration slope",
        "Slope",
        "1 is ideal. Below 1, the risks are too extreme.",
        2,
    ),
    Measure(
        "calibration_intercept",
        "Calibration intercept",
        "Intercept",
        "0 is ideal. Above 0, the risks are too low.",
        2,
        False,
    ),
    Measure(
        "root_mean_squared_error",
        "Root mean squared error",
        "RMSE",
        "In the outcome's unit. Lower is better.",
        None,
    ),
    Measure("mean_absolute_error", "Mean absolute error", "MAE", "The usual size of a miss.", None),
    Measure("r_squared", "R²", "R²", "The share of the outcome's variance that it explains.", 3),
    Measure("bias", "Bias", "Bias", "Predicted minus observed, on average. 0 is ideal.", None),
    Measure(
        "coverage",
        "Interval coverage",
        "Coverage",
        "The share of outcomes within their interval. It should be 0.90.",
        2,
    ),
    Measure(
        "deviance",
        "Deviance",
        "Deviance",
        "The misfit over each patient's own follow-up. Lower is better.",
        3,
    ),
)


def measures_of(figures: Figures | Outline, brief: bool = False) -> list[Measure]:
    """The measures that this kind of figures has, in the order shown."""
    return [each for each in _MEASURES if hasattr(figures, each.attribute) and (each.brief or not brief)]


def measures_given(figures: Figures | Outline) -> list[Measure]:
    """The brief measures that these rows could give."""
    return [each for each in measures_of(figures, brief=True) if getattr(figures, each.attribute) is not None]


def _decimals(size: float, digits: int) -> int:
    return min(max(digits - 1 - floor(log10(size)), 0), 12) if size > 0 else digits


def difference(estimate: Estimate) -> str:
    """A signed figure with its interval, such as "+0.012 (-0.004 to +0.028)"."""
    decimals = _decimals(estimate.high - estimate.low, digits=2)
    value, low, high = (f"{each:+z,.{decimals}f}" for each in astuple(estimate))
    return f"{value} ({low} to {high})"


def coefficient(value: float) -> str:
    """Two decimals, but none from 100 up, and two figures of a number too small for them."""
    decimals = 2 if abs(value) < 100 else 0
    return (f"{value:,.{decimals}f}" if abs(value) >= 0.1 else f"{value:z.2g}").replace("-", "−", value < 0)


def percent(share: float) -> str:
    """A small share keeps two digits, since 0.04% is not 0%."""
    return f"{share * 100:.2g}%" if 0 < share < 0.01 else f"{share:.1%}"


def comparison_table(comparison: ContenderComparison) -> list[list[str]]:
    """The cells of the table that `compare` prints."""
    measures = measures_of(comparison.models[0].figures, brief=True)
    header = ["Model", *(measure.short_label for measure in measures), "Seconds", "Against baseline"]
    rows = [
        [
            each.name,
            *(measure.value(each.figures) for measure in measures),
            f"{each.seconds:.2f}",
            "baseline" if each.name == comparison.baseline else _verdict(each),
        ]
        for each in comparison.models
    ]
    return [header, *rows]


def _verdict(result: ContenderResult) -> str:
    if not result.error_difference.excludes(0):
        return "no clear difference"
    if result.error_difference.value > 0:
        return "worse"
    return "less error, but its level is off" if result.figures.level_miscalibration else "better"
