"""Converting by analyte: mmol/L means one thing for glucose and another for cholesterol."""

from nearcase.domain.catalogue import CATALOGUE, Measurement
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import shown
from nearcase.domain.spec import Feature
from nearcase.domain.unit_names import unit_name


def measurement_of(feature: Feature) -> Measurement | None:
    analyte = CATALOGUE.get(feature.analyte or "")
    return analyte.measurement if analyte else None


def units_of(feature: Feature) -> tuple[str, ...]:
    """The units that a value may come in, the model's first."""
    if feature.unit is None:
        return ()
    measurement = measurement_of(feature)
    others = measurement.units if measurement else ()
    return (feature.unit, *(unit for unit in others if unit != unit_name(feature.unit)))


def convert(value: float, unit: str, feature: Feature) -> float:
    """A value in `unit`, in the model's unit."""
    if feature.unit is None:
        raise InvalidInput(
            f'the model\'s spec states no unit here, so "{shown(unit)}" cannot be checked. '
            "Leave the unit out and use that of the training table, or train with a spec that states one."
        )
    source, target = unit_name(unit), unit_name(feature.unit)
    if source == target:
        return value
    measurement = measurement_of(feature)
    if measurement is None or source not in measurement.units:
        raise InvalidInput(f'the unit "{shown(unit)}" does not fit. Use {" or ".join(units_of(feature))}.')
    return rescale(value, source, target, measurement)


def rescale(value: float, source: str, target: str, measurement: Measurement) -> float:
    given, wanted = measurement.units[source], measurement.units[target]
    exact = (value * given.factor + given.offset - wanted.offset) / wanted.factor
    # Twelve digits drop the float noise, so that a receipt says 201.084 and a range's edge stays inside it.
    return float(f"{exact:.12g}")
