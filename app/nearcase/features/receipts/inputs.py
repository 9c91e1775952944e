"""A score's inputs, as they were sent and as they were used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nearcase.domain import wording
from nearcase.domain.matching import fold
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Feature, Spec
from nearcase.domain.spec.units import unit_name


@dataclass(frozen=True)
class Input:
    label: str
    # Both are None for a feature that was not given.
    used: str | None
    sent: str | None
    # Whether it was sent in another unit, or under another name.
    converted: bool
    imputed: bool


@dataclass(frozen=True)
class Receipt:
    score: Score
    # Of the version that made the score. Today's may have other features, or other units.
    spec: Spec
    inputs: Mapping[str, Input]


def receipt_of(score: Score, spec: Spec) -> Receipt:
    sent = {fold(name): raw for name, raw in score.case.features_as_sent.items()}
    return Receipt(score, spec, {feature.name: _input(score, feature, sent) for feature in spec.features})


def labels_in(receipts: Sequence[Receipt]) -> dict[str, str]:
    """The label of every feature in any of the receipts, by the feature's name."""
    return {name: each.label for receipt in receipts for name, each in receipt.inputs.items()}


def _input(score: Score, feature: Feature, sent: Mapping[str, object]) -> Input:
    label, used = wording.label(feature), score.case.features.get(feature.name)
    if used is None:
        return Input(label, None, None, False, feature.name in score.prediction.imputed)
    by_any_name = next((sent[key] for key in map(fold, feature.names) if key in sent), used)
    raw = score.case.features_as_sent.get(feature.name, by_any_name)
    if isinstance(raw, Mapping):
        as_sent = wording.with_unit(_text(raw["value"]), raw["unit"])
        converted = unit_name(raw["unit"]) != unit_name(feature.unit or "")
    else:
        as_sent = _text(raw)
        converted = isinstance(used, str) and fold(as_sent) != fold(used)
    return Input(label, wording.value(used, feature), as_sent, converted, False)


def _text(raw: object) -> str:
    return f"{raw:.15g}" if isinstance(raw, float) else str(raw)
