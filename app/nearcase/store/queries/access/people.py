"""Sign-in providers, what their groups are granted, and the people who have signed in."""

from collections.abc import Collection
from dataclasses import asdict

from sqlalchemy import Connection, delete, exists, insert, select, update

from nearcase.domain.access import Grant, Person, Provider, Role
from nearcase.store.engine.bulk import BulkInsert, is_among
from nearcase.store.tables import grants, people, providers

_PUT_PERSON = BulkInsert(people, ("id", "provider", "issuer", "name"), on_conflict_set=("name",))


def providers_by_name(connection: Connection) -> dict[str, Provider]:
    listed = connection.execute(select(providers).order_by(providers.c.name)).mappings()
    return {row["name"]: Provider(**row) for row in listed}


def put_provider(connection: Connection, provider: Provider) -> None:
    """Adds the provider, or changes it and keeps its grants."""
    if not connection.execute(update(providers).filter_by(name=provider.name), asdict(provider)).rowcount:
        connection.execute(insert(providers), asdict(provider))


def remove_provider(connection: Connection, name: str) -> None:
    """Its grants follow by cascade."""
    connection.execute(delete(providers).filter_by(name=name))


def grants_by_id(connection: Connection) -> dict[str, Grant]:
    listed = select(grants).order_by(*grants.c["provider", "site", "group_name"])
    return {
        row.id: Grant(row.id, row.provider, row.group_name, row.site, Role(row.role))
        for row in connection.execute(listed)
    }


def add_grant(connection: Connection, grant: Grant) -> None:
    row = (grant.id, grant.provider, grant.group, grant.site, grant.role.value)
    connection.execute(insert(grants).values(row))


def remove_grant(connection: Connection, grant: Grant) -> None:
    connection.execute(delete(grants).filter_by(id=grant.id))


def put_person(connection: Connection, provider: Provider, person: Person) -> None:
    _PUT_PERSON.run(connection, [(person.id, provider.name, provider.issuer, person.name)])


def has_people_of_another_issuer(connection: Connection, provider: Provider) -> bool:
    theirs = exists().where(people.c.provider == provider.name, people.c.issuer != provider.issuer)
    return bool(connection.scalar(select(theirs)))


def among(connection: Connection, ids: Collection[str]) -> list[Person]:
    found = connection.execute(select(people).where(is_among(connection, people.c.id, ids)))
    return [Person(row.id, row.name) for row in found]
