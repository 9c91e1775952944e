"""Telling the lines under a table, such as its source or its totals, from its last patients."""

import re
from collections.abc import Sequence
from itertools import pairwise

from nearcase.tabular.files import Line
from nearcase.tabular.files.header import is_number_or_date

LONGEST_FOOTER = 30
# Longer than a code, or a mark such as "unknown".
_LONG_WORD = 8
_GAPS = ("NA", "N/A", "NAN", "NULL")
_SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|sum|mean|average|median|count|summe|gesamt|mittelwert|moyenne)\b.*"
    r"|(notes?|source|legend|key|abbreviations) ?:.*|(exported|generated|printed|created|end of)\b.*"
    r"|n ?= ?\d+|\(?\d+ (rows?|records?|patients)\b.*"
    r"|(合计|总计|平均|均值|备注|注[:：]|制表|数据来源|导出).*",
    re.IGNORECASE,
)
# These could also be a patient's initials or name, so they start a footer only after an empty line.
_STATISTIC = re.compile(r"n|sd|std|stdev|min|max|minimum|maximum", re.IGNORECASE)
_LETTER, _DIGIT, _PHRASE = re.compile(r"[^\W\d_]"), re.compile(r"\d"), re.compile(r"[\s:：，]")


def footer_start(lines: Sequence[Line], width: int) -> int:
    """The index of the footer's first line among a table's last `lines`, or their number if it has none."""
    if width > 1:
        for start in range(max(len(lines) - LONGEST_FOOTER, 1), len(lines)):
            steps = [below[0] - above[0] for above, below in pairwise(lines[: start + 1])]
            is_set_off = steps[-1] > min(steps)
            first, *rest = (cells for _, cells in lines[start:])
            if _is_remark(first, lines[:start], width, is_set_off) and all(
                _STATISTIC.fullmatch(cells[0]) or _is_remark(cells, lines[:start], width, is_set_off)
                for cells in rest
            ):
                return start
    return len(lines)


def _is_remark(cells: Sequence[str], body: Sequence[Line], width: int, is_set_off: bool) -> bool:
    position = next(at for at, cell in enumerate(cells) if cell)
    label, *others = filter(None, cells)
    column = [above[position] for _, above in body if position < len(above) and above[position]]
    # The start of a value that the column has is a row cut short.
    if not _LETTER.search(label) or any(cell.startswith(label) for cell in column):
        return False
    # A word that patients have in the same column, such as a sex, marks one of them.
    words = [
        (at, cell) for at, cell in enumerate(cells) if _LETTER.search(cell) and cell.upper() not in _GAPS
    ]
    if any([cell] == above[at : at + 1] for _, above in body for at, cell in words):
        return False
    is_phrase, has_digit = bool(_PHRASE.search(label)), bool(_DIGIT.search(label))
    is_unlike = (is_phrase and not any(map(_PHRASE.search, column))) or (
        not has_digit and all(map(_DIGIT.search, column))
    )
    stands_out = is_unlike or (is_set_off and (is_phrase or not has_digit))
    if _SUMMARY.fullmatch(label):
        return stands_out or not others
    if label.endswith((":", "：")) or (is_set_off and _STATISTIC.fullmatch(label)):
        return is_unlike or not others
    if not others:
        return stands_out and (is_phrase or (position == 0 and len(label) >= _LONG_WORD))
    # A comma in a sentence cuts it into cells.
    is_sentence = is_phrase and (2 * len(others) < width or len(cells) != width)
    return stands_out and is_sentence and not any(map(is_number_or_date, others))
