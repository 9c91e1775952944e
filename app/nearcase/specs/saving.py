"""Writing an inferred spec as TOML, for a person to edit and train with again."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from textwrap import indent, wrap

import tomli_w

from nearcase.domain.matching import printable
from nearcase.domain.spec import Feature, Outcome, Spec
from nearcase.domain.spec.catalogue import CATALOGUE
from nearcase.specs.analytes import proposed_analyte
from nearcase.specs.keys import SpecKeys, feature_table, outcome_table

# The path to a key, such as ("features", "age", "missing"). ("ignore", "age") is an item of that list.
Place = tuple[str, ...]
Comments = Mapping[Place, Sequence[str]]


def write_spec(spec: Spec, keys: SpecKeys | None = None, comments: Comments | None = None) -> str:
    """The spec as TOML, with each comment above its key. `keys` has what only training needs to know."""
    keys = keys or SpecKeys()
    settled = {name for name, own in keys.features.items() if "missing" in own.model_fields_set}
    comments = comments or {}
    top = {"title": spec.title, "description": spec.description}
    top |= {"patient": spec.patient_column} if spec.patient_column else {}
    tables = {("outcome",): _outcome(spec.outcome)} | {
        ("features", f.name): _feature(f, f.name in settled) for f in spec.features
    }
    notes: dict[Place, dict[str, Sequence[str]]] = defaultdict(dict)
    for (*table, key), texts in comments.items():
        notes[tuple(table)][key] = texts
    return "\n".join(
        [
            _commented(tomli_w.dumps(top), notes[()]) + _ignore(keys.ignore, notes["ignore",]),
            tomli_w.dumps({"tiers": asdict(spec.tiers)}),
            *(_commented(text, notes[place]) for place, text in tables.items()),
        ]
    )


def _ignore(columns: Sequence[str], notes: Mapping[str, Sequence[str]]) -> str:
    items = [
        indent(_comment(notes.get(name, ())), "    ") + "    " + tomli_w.dumps({"x": name})[4:-1] + ",\n"
        for name in dict.fromkeys(columns)
    ]
    hint = "# To use one of these, take it out of the list and add a line [features.NAME] at the end.\n"
    return f"{hint}ignore = [\n{''.join(items)}]\n" if items else ""


def _commented(table: str, notes: Mapping[str, Sequence[str]]) -> str:
    """A note goes above its key or, where that key is written as a table of its own, under the heading."""
    for key, texts in notes.items():
        if line := re.search(f"^{re.escape(key)} = ", table, re.MULTILINE):
            table = table[: line.start()] + _comment(texts) + table[line.start() :]
        else:
            table = _with_comment(table, _comment(texts))
    return table


def _comment(texts: Iterable[str]) -> str:
    lines = (line for text in texts for line in wrap(text, 100, break_on_hyphens=False))
    return "".join(f"# {printable(line)}\n" for line in lines)


def _outcome(outcome: Outcome) -> str:
    hint = '# horizon = "present"  # or when the outcome falls, as "5 years". Analytes need it.\n'
    return _with_comment(tomli_w.dumps({"outcome": outcome_table(outcome)}), "" if outcome.horizon else hint)


def _feature(feature: Feature, states_missing: bool) -> str:
    stated = feature_table(feature, states_missing)
    proposal = _proposal(feature)
    if proposal:
        # Written out, the loose inferred range would overrule the catalogue's once the proposal is accepted.
        stated = {key: value for key, value in stated.items() if key not in ("minimum", "maximum")}
    return _with_comment(tomli_w.dumps({"features": {feature.name: stated}}), proposal)


def _proposal(feature: Feature) -> str:
    name = proposed_analyte(feature)
    if name is None:
        return ""
    measurement = CATALOGUE[name].measurement
    advice = f"If this is {CATALOGUE[name].label}, remove the # from"
    lines = [f'analyte = "{name}"']
    if measurement and feature.unit is None:
        advice += " the analyte and from its unit."
        lines += [f'unit = "{unit}"' for unit in measurement.units]
    else:
        advice += " the analyte."
    if measurement:
        advice += " Until then, its range is inferred from the table."
    return "".join(f"# {line}\n" for line in (*wrap(advice, 100), *lines))


def _with_comment(section: str, comment: str) -> str:
    heading, _, keys = section.partition("\n")
    return f"{heading}\n{comment}{keys}"
