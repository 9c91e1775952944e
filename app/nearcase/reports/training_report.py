"""The report that `train` writes: one HTML file, with no script and nothing loaded from elsewhere."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearcase.bundle.bundle import Bundle
from nearcase.evaluation.card import ModelCard
from nearcase.reports import charts, measures

_TEMPLATES = Environment(
    loader=PackageLoader("nearcase.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(charts=charts, measures_of=measures.measures_of, absent=measures.ABSENT)
_TEMPLATES.filters.update(percent=measures.percent, difference=measures.difference, thousands="{:,}".format)


def training_report(bundle: Bundle, card: ModelCard) -> str:
    return _TEMPLATES.get_template("report.html").render(bundle=bundle, spec=bundle.spec, card=card)
