"""A spec's equation, checked and ready to give risks."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np

from nearcase.domain.cases.case import Value
from nearcase.domain.cases.encoding import EncodedCases, encode
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.formula.operations import Values
from nearcase.domain.formula.parser import Parser, Program
from nearcase.domain.formula.tokens import Expression
from nearcase.domain.matching import fold, listed, shown
from nearcase.domain.spec import Equation, Spec

# For the risk and its named parts together. Work is in proportion to the tokens.
MOST_CHARACTERS = 20_000
MOST_TOKENS = 3000
MOST_PARTS = 200
ROWS_IN_A_BLOCK = 2000
# Far under any measurement's precision, and over that of the single-precision number that holds a limit.
_JUST_INSIDE = 3e-7


class Formula:
    """Raises InvalidInput, which names the place, unless the equation keeps to the language."""

    def __init__(self, spec: Spec) -> None:
        equation = spec.equation
        assert equation is not None
        self._spec = spec
        program = Program(spec.features)
        program.slots |= {fold(name): at for at, each in enumerate(spec.features) for name in each.names}
        risk, parts = Expression("equation.risk", equation.risk), _named_parts(equation, program)
        _check_size([risk, *parts.values()])
        for name in _in_order(parts):
            program.slots[name] = Parser(parts[name], program).parse()
        self._result = Parser(risk, program).parse()
        self._steps = program.steps
        assumed = dict(equation.assumed)
        self._assumed = np.array(
            [f.encoded(assumed[f.name]) if f.name in assumed else np.nan for f in spec.features]
        )

    @property
    def reads(self) -> set[str]:
        """The names of the features that the risk depends on."""
        features, needed = self._spec.features, {self._result}
        for slot, step in reversed(list(enumerate(self._steps, len(features)))):
            if slot in needed:
                needed.update(step.operands)
        return {feature.name for at, feature in enumerate(features) if at in needed}

    def complete(self, cases: EncodedCases) -> Values:
        """Shape (cases, features): what is assumed in each gap, and each bound just inside its limit."""
        rows = cases.rows
        if cases.far_ends is not None:
            step = np.sign(cases.far_ends - rows) * (_JUST_INSIDE * np.maximum(np.abs(rows), _JUST_INSIDE))
            rows = np.where(cases.is_bound, rows + step, rows)
        gaps = np.isnan(rows)
        return np.where(gaps, self._assumed, rows) if np.count_nonzero(gaps) else rows

    def results(self, cases: EncodedCases) -> Values:
        """What the formula gives, be it a probability or not, of shape (cases,). NaN where undefined."""
        rows, results = self.complete(cases), np.empty(len(cases))
        with np.errstate(all="ignore"):
            for start in range(0, len(rows), ROWS_IN_A_BLOCK):
                block = rows[start : start + ROWS_IN_A_BLOCK]
                # numpy is several times quicker on a scalar than on an array of one.
                slots = list(block[0] if len(block) == 1 else block.T)
                for operation, operands in self._steps:
                    slots.append(operation(*[slots[at] for at in operands]))
                results[start : start + ROWS_IN_A_BLOCK] = slots[self._result]
        return results

    def risks(self, cases: EncodedCases) -> Values:
        """Each case's risk, of shape (cases,), or NaN where the formula gives no probability."""
        results = self.results(cases)
        return np.where((results >= 0) & (results <= 1), results, np.nan)

    def find_problem(self, features: Mapping[str, Value]) -> Problem | None:
        """Why a case has no risk, if it has none."""
        [result] = self.results(encode(self._spec, [features]))
        if 0 <= result <= 1:
            return None
        if np.isnan(result):
            cause = "is undefined for these values, as a logarithm of 0 or a division by 0 is"
        else:
            cause = f"gives a risk {'below 0' if result < 0 else 'above 1'} for these values"
        return Problem(f"the equation {cause}. Check the values and their units.")

    def failed_examples(self) -> Iterator[Problem]:
        """A problem for each worked example whose risk the formula does not give."""
        assert self._spec.equation is not None
        examples = self._spec.equation.examples
        results = self.results(encode(self._spec, [dict(example.features) for example in examples]))
        for number, (example, result) in enumerate(zip(examples, results, strict=True), 1):
            if not (0 <= result <= 1 and abs(result - example.risk) <= 0.5 * 10.0**-example.decimals + 1e-12):
                found = "is undefined" if np.isnan(result) else f"gives {result:.{example.decimals + 2}f}"
                stated = f"{example.risk:.{example.decimals}f}"
                complaint = f"example {number} has the risk {stated}, but the formula {found}."
                yield Problem(
                    f"{complaint} Check both against the source, and the units.", "equation.examples"
                )


def _named_parts(equation: Equation, program: Program) -> dict[str, Expression]:
    """By their folded names."""
    if len(equation.let) > MOST_PARTS:
        raise InvalidInput.of(Problem(f"over the limit of {MOST_PARTS} named parts.", "equation.let"))
    parts: dict[str, Expression] = {}
    for name, text in equation.let:
        key = f"equation.let.{shown(name)}"
        if not name.isidentifier():
            raise InvalidInput.of(
                Problem("a part's name has letters, digits and _, and no digit first.", key)
            )
        if fold(name) in program.slots or fold(name) in parts:
            raise InvalidInput.of(Problem("a feature or another part has this name. Choose another.", key))
        parts[fold(name)] = Expression(key, text)
    return parts


def _check_size(parts: list[Expression]) -> None:
    if sum(len(part.text) for part in parts) > MOST_CHARACTERS:
        limit = f"{MOST_CHARACTERS:,} characters"
    elif sum(len(part.tokens()) - 1 for part in parts) > MOST_TOKENS:
        limit = f"{MOST_TOKENS:,} numbers, names and signs"
    else:
        return
    raise InvalidInput.of(
        Problem(f"too long: with its named parts, it is over the limit of {limit}.", "equation")
    )


def _in_order(parts: Mapping[str, Expression]) -> list[str]:
    """The names, each after those that it uses."""
    uses = {
        name: [
            fold(token.text) for token in part.tokens() if token.kind == "name" and fold(token.text) in parts
        ]
        for name, part in parts.items()
    }
    try:
        return list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        circle = [parts[name].key.removeprefix("equation.let.") for name in error.args[1][1:]]
        raise InvalidInput.of(
            Problem(f"defined by itself, through {listed(circle)}.", "equation.let")
        ) from None
