"""Readable names for whoever did something."""

from collections.abc import Iterable

from nearcase.services.runtime.context import Context
from nearcase.store.queries.access import people


async def names_of(context: Context, authors: Iterable[str | None]) -> dict[str, str]:
    """A name to print for each stored author: a person, a key, an issuer or the operator."""
    ids = set(filter(None, authors))
    names = {"operator": "the operator"}
    for key in context.snapshot.keys_by_digest.values():
        if key.caller.site == context.site.name:
            names[key.caller.id] = f"key {key.caller.id}" + (f" ({key.label})" if key.label else "")
    names |= {person.id: str(person) for person in await context.read(people.among, ids)}
    return {author: names.get(author, author) for author in ids}
