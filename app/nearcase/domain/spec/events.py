"""Which of two outcomes is the event. A wrong guess would turn every risk upside down."""

from nearcase.domain.cases.values import FLAG_WORDS, choice_key
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed
from nearcase.domain.spec import Category


def event_last(classes: tuple[Category, ...], event: str | None, option: str) -> tuple[Category, ...]:
    """The classes with the event second. Any pair but a yes and a no needs `event`, given by `option`."""
    names = listed(category.name for category in classes)
    flags = {FLAG_WORDS.get(choice_key(category.name)): category for category in classes}
    is_yes_or_no = flags.keys() == {0.0, 1.0}
    if event is None and not is_yes_or_no:
        raise InvalidInput(f"The outcomes are {names}. Which is the event? Name it with {option}.")
    key = "1" if event is None else choice_key(event)
    named = [c for c in classes if key in map(choice_key, (c.name, *c.aliases))]
    if not named and is_yes_or_no and key in FLAG_WORDS:
        named = [flags[FLAG_WORDS[key]]]
    if not named:
        raise InvalidInput(f"The event {listed([event or ''])} is not among the outcomes, which are {names}.")
    return (*(category for category in classes if category is not named[0]), named[0])
