"""Matching the names of features, columns and categories as people type them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

LONGEST_NAME = 1_000
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff\u00ad]")
_GAPS = re.compile(r"[\s_]+")
# Only beside a letter: "1-2" is not "12", and blood group "A-" is not "A".
_JOINTS = re.compile(r"(?<=[^\W\d])[ .-](?=\w)|(?<=\w)[ .-](?=[^\W\d])")
_DIGITS = re.compile(r"\d+")
_LONGEST_SHOWN = 60
_ALIKE = 0.8


def fold(name: str) -> str:
    """One key for `Chest Pain`, `chest_pain`, `chest-pain` and their full-width forms."""
    if len(name) > LONGEST_NAME:
        return name  # It names nothing, and normalising can make text eighteen times as long.
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", name)).casefold()
    return _JOINTS.sub("", _GAPS.sub(" ", plain).strip())


def caseless(text: str) -> str:
    """The text as a search compares it: without case or width, and with Turkish's two i's as one."""
    plain = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return plain.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i").replace("i\N{COMBINING DOT ABOVE}", "i")


def closest_match(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` looks like a slip for, if there is one."""
    key = fold(name[: 2 * _LONGEST_SHOWN])
    # One matcher for all the candidates, since it indexes its second text.
    matcher = SequenceMatcher(b=key, autojunk=False)
    likeness = {candidate: _likeness(fold(candidate), key, matcher) for candidate in candidates}
    best = max(likeness, key=likeness.__getitem__, default=None)
    return best if best is not None and likeness[best] >= _ALIKE else None


def _likeness(candidate: str, key: str, matcher: SequenceMatcher[str]) -> float:
    digits, other_digits = _DIGITS.findall(candidate), _DIGITS.findall(key)
    if digits and other_digits and digits != other_digits:
        return 0.0  # `lead_2` is another column than `lead_1`, and no slip for it.
    matcher.set_seq1(candidate)
    shared_letters = matcher.real_quick_ratio() >= _ALIKE and matcher.quick_ratio()
    if shared_letters < _ALIKE:
        return 0.0
    # The ratio alone is too harsh on two letters swapped in a short name, as in `aeg`.
    return max(matcher.ratio(), _ALIKE if shared_letters == 1 else 0.0)


def printable(text: str) -> str:
    """The text with a space for each control character."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def shown(name: str) -> str:
    """A name that came from outside, cut short and made printable for a message."""
    return printable(name[:_LONGEST_SHOWN]) + ("…" if len(name) > _LONGEST_SHOWN else "")


def listed_rows(numbers: Sequence[int], most: int = 100) -> str:
    """Such as "rows 3, 4 and 12 more"."""
    rest = f" and {len(numbers) - most:,} more" if len(numbers) > most else ""
    return f"{'row' if len(numbers) == 1 else 'rows'} {', '.join(map(str, numbers[:most]))}{rest}"


def listed(names: Iterable[str], most: int = 20) -> str:
    """The first `most` names in quotes, and a count of the rest."""
    quoted = [f'"{shown(name)}"' for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
