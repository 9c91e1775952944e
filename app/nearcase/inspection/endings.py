"""Which outcome is the event, and which mean censored. A wrong guess would turn every risk upside down."""

import re
from collections.abc import Iterator, Sequence

from nearcase.domain.cases.values import category_keys, choice_key, flag_of
from nearcase.domain.matching import listed
from nearcase.domain.spec import Category
from nearcase.inspection.contrasts import Contrast
from nearcase.inspection.findings import Answer, TableFinding, correction
from nearcase.inspection.proposals import question
from nearcase.specs.keys import OutcomeKeys, Place

EVENT, CENSORED, COMPETING = (("outcome", key) for key in ("event", "censored", "competing"))
# Of `choice_key`s. cBioPortal writes a code before each, as in "0:LIVING".
ALIVE = re.compile(
    r"(\d ?: ?)?(alive|living|survived|survivor|[cz]ensored|zensiert|leb(t|end)|vivant|vivo|存活|生存|删失)"
)
DEAD = re.compile(
    r"(\d ?: ?)?(dead|died|death|deceased|expired|nonsurvivor|tot|(ver|ge)storben|décédé|mort|muerto"
    r"|fallecido|óbito|死亡)"
)
LOST = re.compile(r"los[st](to(followup|fu))?|ltfu|withdr[ae]wn?|失访")
_NAMES_CENSORING = re.compile(r"cnsr|[cz]ens(?!us)|删失", re.IGNORECASE)
_NAMES_SURVIVAL = re.compile(r"^(is_?)?(alive|surviv(ed|or))|存活", re.IGNORECASE)
# In standard deviations of the ranks. Events cut follow-up short, so theirs is seldom so much the longer.
_LONGER_WITH_THE_EVENT = 0.5
_MOST_TO_OFFER = 4


def means(words: re.Pattern[str], category: Category) -> bool:
    return any(map(words.fullmatch, category_keys(category)))


def event_of_two(header: str, classes: Sequence[Category]) -> Iterator[TableFinding]:
    """Settles the event of two classes where none is named, or asks."""
    dead = [each.name for each in classes if means(DEAD, each)]
    if len(dead) == 1 and any(means(ALIVE, each) for each in classes):
        yield correction("event", header, f"the event is {listed(dead)}.", {EVENT: dead[0]})
    elif not _are_yes_and_no(classes):
        yield _which_event(header, classes, f"its outcomes are {listed(each.name for each in classes)}.")
    elif _NAMES_CENSORING.search(header):
        yield _which_event(header, classes, "its name suggests that 1 may mean censored.")


def endings(
    header: str, classes: Sequence[Category], keys: OutcomeKeys, event: str | None, follow_up: Contrast
) -> Iterator[TableFinding]:
    """Settles how follow-up ends, or asks. `follow_up` is that of the rows with a yes, against the rest."""
    named = [each for each in classes if _is_among(each, [event, *keys.competing, *keys.censored])]
    rest = [each for each in classes if each not in named]
    if not (event or keys.censored) and _are_yes_and_no(rest):
        if _NAMES_CENSORING.search(header) or _NAMES_SURVIVAL.search(header):
            yield _which_event(header, rest, "its name suggests that 1 may mean censored.")
        elif follow_up.is_clear and follow_up.difference > _LONGER_WITH_THE_EVENT:
            yield _which_event(header, rest, "the rows with 1 are followed far longer, as the censored are.")
        return
    censored = [each.name for each in rest if means(ALIVE, each) or means(LOST, each)]
    others = [each for each in rest if each.name not in censored]
    # "Lost" may itself be the event, beside "retained".
    is_plain = keys.censored or any(means(ALIVE, each) or means(DEAD, each) for each in rest)
    censored = [*keys.censored, *censored]
    if len(rest) <= (0 if event and keys.censored else 1):
        return
    if censored and (not others if event else len(others) == 1 and is_plain):
        event = event or others[0].name
        message = f"the event is {listed([event])}, and censored is {listed(censored)}."
        yield correction("endings", header, message, {EVENT: event, CENSORED: censored})
    elif len(rest) == 2 and not (event or keys.censored):
        yield _which_event(header, rest, f"follow-up ends in {listed(each.name for each in classes)}.")
    elif len(rest) <= _MOST_TO_OFFER:
        message = (
            f"follow-up ends in {listed(each.name for each in classes)}. Name the event with --event, each "
            "other event with --competing, and what means censored with --censored."
        )
        answers = _assignments([each.name for each in rest], keys, event)
        yield question("endings", header, message, *answers, is_safe=False)


def _assignments(names: Sequence[str], keys: OutcomeKeys, named_event: str | None) -> Iterator[Answer]:
    """Each choice of the event, with all the other names censored, or else one, or else none."""
    for event in [named_event] if named_event else reversed(names):
        others = [name for name in names if name != event]
        fewest: list[list[str]] = [[]] if keys.censored else [[name] for name in others]
        for more in [others, *fewest]:
            censored = [*keys.censored, *more]
            competing = [*keys.competing, *(name for name in others if name not in more)]
            label = f"predict {listed([event])}, with {listed(censored)} censored"
            chosen: dict[Place, object] = {EVENT: event, CENSORED: censored, COMPETING: competing}
            yield Answer(chosen, label + f" and {listed(competing)} competing" * bool(competing))


def _which_event(header: str, classes: Sequence[Category], evidence: str) -> TableFinding:
    answers = [Answer({EVENT: each.name}, f"predict {listed([each.name])}") for each in classes]
    message = f"{evidence} Which is the event? Name it with --event."
    return question("event", header, message, *answers, is_safe=False)


def _are_yes_and_no(classes: Sequence[Category]) -> bool:
    return len(classes) == 2 and {flag_of(each.name) for each in classes} == {0, 1}


def _is_among(category: Category, names: Sequence[str | None]) -> bool:
    flag = flag_of(category.name)
    return any(
        choice_key(name) in category_keys(category) or (flag is not None and flag_of(name) == flag)
        for name in filter(None, names)
    )
