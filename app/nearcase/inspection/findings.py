"""What inspection finds, and how each finding changes a spec."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import shown
from nearcase.specs.keys import SpecKeys
from nearcase.specs.saving import Place


class Certainty(Enum):
    # It is corrected, and training goes on.
    SURE = auto()
    # It would change the result, so training stops to ask.
    QUESTION = auto()
    # It changes nothing.
    NOTE = auto()


@dataclass(frozen=True)
class TableFinding:
    code: str
    certainty: Certainty
    column: str
    # Follows the column's name. It gives the evidence, and the flag or spec line that answers.
    message: str
    # The key that the message stands above in a written spec.
    place: Place
    # The keys that correct it, or that are proposed as its answer.
    answer: Mapping[Place, object] = field(default_factory=dict)

    @property
    def problem(self) -> Problem:
        return Problem(self.message, shown(self.column))

    def amend(self, keys: SpecKeys) -> None:
        for (*table, key), value in self.answer.items():
            match table:
                case ["ignore"]:
                    keys.ignore = [*keys.ignore, key]
                case ["features", name]:
                    setattr(keys.features[name], key, value)
                case ["outcome"]:
                    setattr(keys.outcome, key, value)
                case _:
                    setattr(keys, key, value)


def question_of_leaving_out(code: str, column: str, message: str) -> TableFinding:
    """A question whose proposed answer is to ignore the column."""
    return TableFinding(
        code, Certainty.QUESTION, column, message, ("ignore", column), {("ignore", column): True}
    )


def how_to_ignore(column: str) -> str:
    return f'--ignore "{shown(column)}"'


class OpenQuestions(InvalidInput):
    """The table cannot be trained on until these are answered. `problems` has one for each.

    `spec` is the text of a spec file that proposes an answer to them all.
    """

    def __init__(self, questions: Sequence[TableFinding], spec: str) -> None:
        problems = [question.problem for question in questions]
        count = "a question" if len(problems) == 1 else f"{len(problems):,} questions"
        self.lines = [f"The table raises {count}, so nothing was trained."]
        self.lines += [f"{number}. {problem}" for number, problem in enumerate(problems, 1)]
        super().__init__("\n".join(self.lines), problems)
        self.spec = spec
