"""The cells of the table that `compare` prints."""

from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.model_card.standings import Comparison
from nearcase.reports.measures import measures_of


def comparison_table(comparison: Comparison) -> list[list[str]]:
    measures = measures_of(comparison.models[0].figures, brief=True)
    header = ["Model", *(measure.short_label for measure in measures), "Seconds", "Against baseline"]
    rows = [
        [
            each.name,
            *(measure.value(each.figures) for measure in measures),
            f"{each.seconds:.2f}",
            "baseline" if each.name == comparison.baseline else _verdict(each.error_difference),
        ]
        for each in comparison.models
    ]
    return [header, *rows]


def _verdict(error_difference: Estimate) -> str:
    if not error_difference.excludes(0):
        return "no clear difference"
    return "better" if error_difference.value < 0 else "worse"
