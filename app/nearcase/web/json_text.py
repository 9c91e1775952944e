"""Parses a request's JSON.

The API documents two refusals that `json.loads` lacks: a field given twice, and NEARCASE_MAX_JSON_DEPTH.
"""

import json
from collections import Counter
from typing import Any

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.limits import Limits
from nearcase.domain.matching import shown


def parse_json(body: bytes, limits: Limits) -> Any:
    """The body's value. NaN and Infinity pass, so that a later check can name their field."""
    try:
        value = json.loads(body, object_pairs_hook=_without_repeats)
        brackets = body.count(b"{") + body.count(b"[")
        if brackets <= limits.json_depth or not _is_deeper(value, limits.json_depth):
            return value
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"The body is not JSON: {error.msg}, at line {error.lineno}, column {error.colno}."
        ) from None
    except ValueError:
        raise InvalidInput("The body is not JSON in UTF-8, or has a number of thousands of digits.") from None
    except RecursionError:
        pass
    raise InvalidInput(f"The JSON is nested deeper than the limit of {limits.json_depth} levels.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInput.of(Problem("given twice in one object. Send it once.", shown(name)))
    return members


def _is_deeper(value: object, depth: int) -> bool:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
    return bool(level)
