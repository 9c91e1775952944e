"""Questions, and which of their answers are proposed. A proposal must be safe to accept unread.

It is safe where evidence other than a column's predicting the outcome supports it, or where it loses nothing.
"""

import json
from collections.abc import Iterator

from nearcase.domain.spec.catalogue import guess_analyte
from nearcase.inspection.findings import Answer, Certainty, TableFinding
from nearcase.specs.keys import Place
from nearcase.tabular.columns import split_unit

IF_KNOWN = "If it is known when a patient is scored, list it under [features] in a spec."


def question(code: str, column: str, message: str, *answers: Answer, is_safe: bool) -> TableFinding:
    """A question whose first answer is proposed if that `is_safe`."""
    certainty = Certainty.QUESTION if is_safe else Certainty.UNDECIDED
    return TableFinding(code, certainty, column, message, next(iter(answers[0].keys)), answers)


def question_of_leaving_out(code: str, column: str, message: str, is_safe: bool) -> TableFinding:
    """Whether to ignore a feature. That is never proposed for a measurement that the catalogue knows."""
    place = "ignore", column
    answers = Answer({place: True}, "leave it out"), Answer({place: False}, "keep it as a feature")
    return question(code, column, message, *answers, is_safe=is_safe and not is_in_catalogue(column))


def question_of_confirming(key: str, column: str, message: str, label: str) -> TableFinding:
    """A question that only mending the table answers, or the word that it is right as it is."""
    message += f" To {label}, write {key} = true in a spec's [confirmed]."
    return question(key, column, message, Answer({("confirmed", key): True}, label), is_safe=False)


def is_in_catalogue(header: str) -> bool:
    return bool(guess_analyte(header) or guess_analyte(split_unit(header)[0]))


def comment_on(finding: TableFinding, is_unanswered: bool) -> Iterator[str]:
    """What a written spec says above the finding's key."""
    yield f"{'QUESTION about ' * finding.is_question}{finding.problem}"
    if is_unanswered:
        yield "No answer is safe to assume, so this spec is refused until you write one:"
        for answer in finding.answers:
            yield f"- to {answer.label}: {', '.join(map(_line, answer.keys, answer.keys.values()))}"


def _line(place: Place, value: object) -> str:
    key = "ignore" if place[0] == "ignore" else place[-1]
    return f"delete the line {key}" if value is None else f"{key} = {json.dumps(value, ensure_ascii=False)}"
