"""The report that `train` writes: one HTML file, with no script and nothing loaded from elsewhere."""

from nearcase.bundle.bundle import Bundle
from nearcase.evaluation.model_card.contents import ModelCard
from nearcase.reports import charts
from nearcase.reports.templating import templates_of

_TEMPLATES = templates_of()


def training_report(bundle: Bundle, card: ModelCard) -> str:
    return _rendered("report.html", bundle, card)


def card_markup(bundle: Bundle, card: ModelCard) -> str:
    """The report's content, for a page that links report.css."""
    return _rendered("card.html", bundle, card)


def _rendered(template: str, bundle: Bundle, card: ModelCard) -> str:
    return _TEMPLATES.get_template(template).render(
        bundle=bundle, spec=bundle.spec, card=card, charts=charts, task=bundle.model.task
    )
