"""A formula's text as numbers, names, quoted categories and signs, each with its place."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import listed, shown

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<name>[^\W\d]\w*)
    |(?P<quoted>"[^"\n]*"|'[^'\n]*')
    |(?P<sign>\*\*|[<>=!]=|[-+*/<>(),])
    |(?P<stray>\S)""",
    re.VERBOSE,
)
# As a formula has them once it is copied from a paper.
_TYPESET = str.maketrans({"−": "-", "–": "-", "×": "*", "“": '"', "”": '"'})
_ADVICE = {
    "^": "Write a power as **.",
    "=": "Compare with ==.",
    "≥": "Write it as >=.",
    "≤": "Write it as <=.",
    "%": "Write 5% as 0.05.",
    **dict.fromkeys("\"'", "Close the quotes."),
    **dict.fromkeys("[]{}", "Use round brackets."),
}
_SHOWN_LETTERS = 20


class Token(NamedTuple):
    # A group of _TOKEN, or "end".
    kind: str
    text: str
    start: int


@dataclass(frozen=True)
class Expression:
    """The text of the risk or of a named part, and its key in the spec."""

    key: str
    text: str

    def tokens(self) -> list[Token]:
        """The tokens, with one of the kind "end" last. Raises InvalidInput for a stray character."""
        found = _TOKEN.finditer(self.text.translate(_TYPESET))
        tokens = [Token(each.lastgroup or "", each[0], each.start()) for each in found]
        for token in tokens:
            if token.kind == "stray":
                advice = _ADVICE.get(token.text, "docs/equations.md lists what a formula may hold.")
                raise self.error_at(token, f"{listed([token.text])} has no meaning in a formula. {advice}")
        return [*tokens, Token("end", "", len(self.text.rstrip()))]

    def error_at(self, token: Token, complaint: str) -> InvalidInput:
        """An error that names the token's place in the text."""
        before = self.text[: token.start].split("\n")
        line = f"line {len(before)}, " if "\n" in self.text.strip() else ""
        near = shown(self.text[token.start : token.start + _SHOWN_LETTERS].partition("\n")[0])
        place = f"at {line}character {len(before[-1]) + 1} ({f'`{near}`' if token.text else 'the end'})"
        return InvalidInput.of(Problem(f"{place}: {complaint}", self.key))
