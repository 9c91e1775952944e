"""The templates of the report, and of any pages that build on them."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from nearcase.reports import measures


def templates_of(*packages: str) -> Environment:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "nearcase.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(measures_of=measures.measures_of, absent=measures.ABSENT)
    templates.filters.update(
        percent=measures.percent, difference=measures.difference, thousands="{:,}".format
    )
    return templates
