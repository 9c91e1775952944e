"""The names of models and sites, which appear in URLs and logs."""

import re

from nearcase.domain.errors import InvalidInput

_NAME = re.compile(r"\w[\w.-]{0,63}")


def check_name(kind: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"A {kind}'s name has 1 to 64 letters, digits, dots, dashes or underscores, "
            "and does not start with a dot or a dash."
        )
    return name
