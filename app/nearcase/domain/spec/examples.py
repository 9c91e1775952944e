"""A made-up case that a model accepts, for the API's documentation and for templates."""

from nearcase.domain.cases.case import Value
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.domain.spec.units import convert, measurement_of


def example_case(spec: Spec) -> dict[str, Value]:
    return {feature.name: _example_of(feature) for feature in spec.features}


def _example_of(feature: Feature) -> Value:
    if feature.kind is Kind.CATEGORY:
        return feature.categories[0].name
    if feature.kind is Kind.FLAG:
        return 0
    number = feature.example
    if number is None and (measurement := measurement_of(feature)):
        number = float(f"{convert(measurement.typical, next(iter(measurement.units)), feature):.3g}")
    if number is None:
        bounds = [bound for bound in (feature.minimum, feature.maximum) if bound is not None]
        number = sum(bounds) / len(bounds) if bounds else 1.0
    if feature.minimum is not None:
        number = max(number, feature.minimum)
    if feature.maximum is not None:
        number = min(number, feature.maximum)
    return int(number) if number == int(number) else number
