"""What inspection finds, and how each finding changes a spec."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import shown
from nearcase.domain.spec import TaskKind
from nearcase.specs.keys import Place, SpecKeys


class Certainty(Enum):
    # It is corrected, and training goes on.
    SURE = auto()
    # It would change the result, so training stops to ask. Its first answer is proposed.
    QUESTION = auto()
    # The same, but no answer is safe to accept unread, so none is proposed.
    UNDECIDED = auto()
    # It changes nothing.
    NOTE = auto()


@dataclass(frozen=True)
class Answer:
    """The keys of a spec that correct a finding, or answer its question."""

    keys: Mapping[Place, object]
    label: str = ""

    def amend(self, keys: SpecKeys) -> None:
        for (*table, key), value in self.keys.items():
            match table:
                case ["ignore"]:
                    keys.ignore = [name for name in keys.ignore if name != key] + [key] * bool(value)
                case ["features", name]:
                    setattr(keys.features[name], key, value)
                case [section]:
                    setattr(getattr(keys, section), key, value)
                case _:
                    setattr(keys, key, value)
        if keys.outcome.time_column and ("outcome", "time_column") in self.keys:
            keys.outcome.task = TaskKind.TIME_TO_EVENT


@dataclass(frozen=True)
class TableFinding:
    code: str
    certainty: Certainty
    column: str
    # Follows the column's name. It gives the evidence, and the flag or spec line that answers.
    message: str
    # The key that the message stands above in a written spec.
    place: Place
    # All set the same keys. Inspection goes on under the first, and the last takes out the least.
    answers: Sequence[Answer] = ()

    @property
    def problem(self) -> Problem:
        return Problem(self.message, shown(self.column))

    @property
    def is_question(self) -> bool:
        return self.certainty in (Certainty.QUESTION, Certainty.UNDECIDED)

    def undo(self, keys: SpecKeys) -> None:
        """Brings back the column or the values that the first answer took out, so that any other applies."""
        if any(
            place[0] == "ignore" or place[-1] in ("missing", "censored") for place in self.answers[0].keys
        ):
            self.answers[-1].amend(keys)

    @property
    def proposal(self) -> Answer | None:
        return self.answers[0] if self.certainty is Certainty.QUESTION else None


def correction(code: str, column: str, message: str, keys: Mapping[Place, object]) -> TableFinding:
    """A finding that is sure, with the keys that mend it."""
    return TableFinding(code, Certainty.SURE, column, message, next(iter(keys)), [Answer(keys)])


def how_to_ignore(column: str) -> str:
    return f'--ignore "{shown(column)}"'


class OpenQuestions(InvalidInput):
    """The table cannot be trained on until these are answered. `problems` has one for each.

    `spec` is the text of a spec file with each safe answer proposed, and "?" for each of the others.
    `answered` gives the same file with a chosen answer to each of the `questions`.
    """

    def __init__(
        self, questions: Sequence[TableFinding], answered: Callable[[Sequence[Answer | None]], str]
    ) -> None:
        problems = [question.problem for question in questions]
        count = "a question" if len(problems) == 1 else f"{len(problems):,} questions"
        self.lines = [f"The table raises {count}, so no model was made."]
        self.lines += [f"{number}. {problem}" for number, problem in enumerate(problems, 1)]
        super().__init__("\n".join(self.lines), problems)
        self.questions, self.answered = questions, answered
        self.spec = answered([question.proposal for question in questions])
