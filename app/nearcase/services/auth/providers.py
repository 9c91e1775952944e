"""Sign-in providers and their groups, as an operator manages them from the command line while servers run."""

import asyncio
import secrets

from nearcase.domain.access import Grant, Provider, Role
from nearcase.domain.errors import Conflict, InvalidInput, NotFound
from nearcase.domain.limits import check_name
from nearcase.services.auth import openid
from nearcase.store.engine.database import Connection, Database
from nearcase.store.queries.access import audit, people
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.configuration import sites


def add_provider(database: Database, provider: Provider) -> None:
    """Registers a provider that answers as it should, or changes the settings of a known one."""
    if not check_name("provider", provider.name).isascii():
        raise InvalidInput("A provider's name goes into addresses, so write it in ASCII.")
    if not openid.is_protected(provider.issuer):
        raise InvalidInput("The issuer must start with https://, unless it is on this machine.")
    texts = (provider.client_id, provider.client_secret, provider.groups_claim)
    if not all(text and text.isprintable() for text in texts):
        raise InvalidInput("The client id, the client secret and the groups claim are each one line of text.")
    asyncio.run(openid.discover(provider))
    with database.changing() as connection:
        known = people.providers_by_name(connection).get(provider.name, provider)
        # Its groups would let strangers in, and its subjects would name them as other people.
        if known.issuer != provider.issuer or people.has_people_of_another_issuer(connection, provider):
            raise Conflict(f'"{provider.name}" has stood for another issuer. Give this one another name.')
        people.put_provider(connection, provider)


def remove_provider(database: Database, name: str) -> None:
    with database.changing() as connection:
        for grant in _grants_of(connection, name):
            _withdraw(connection, grant)
        people.remove_provider(connection, name)


def map_group(database: Database, provider: str, group: str, site: str, role: Role) -> None:
    """Grants the group this role at the site, in place of any other that it had there."""
    if role is Role.ADMIN:
        raise InvalidInput("An admin belongs to no site, and the console has nothing to show one. Use a key.")
    if not group or not group.isprintable():
        raise InvalidInput("Name the group exactly as the provider's ID tokens do.")
    with database.changing() as connection:
        sites.check_exists(connection, site)
        for known in _grants_of(connection, provider):
            if (known.group, known.site) == (group, site):
                if known.role is role:
                    return
                _withdraw(connection, known)
        grant = Grant(secrets.token_hex(16), provider, group, site, role)
        people.add_grant(connection, grant)
        audit.by_operator(connection, site, Action.MAP_GROUP, str(grant))


def unmap_group(database: Database, provider: str, group: str, site: str | None) -> list[Grant]:
    """The grants that the group loses: that at the site or, without one, all."""
    with database.changing() as connection:
        lost = [
            one for one in _grants_of(connection, provider) if one.group == group and site in (None, one.site)
        ]
        if not lost:
            raise NotFound("No such mapping. `nearcase groups list` shows them.")
        for grant in lost:
            _withdraw(connection, grant)
    return lost


def _grants_of(connection: Connection, provider: str) -> list[Grant]:
    if provider not in people.providers_by_name(connection):
        raise NotFound("No such provider. `nearcase providers list` shows them.")
    return [grant for grant in people.grants_by_id(connection).values() if grant.provider == provider]


def _withdraw(connection: Connection, grant: Grant) -> None:
    people.remove_grant(connection, grant)
    audit.by_operator(connection, grant.site, Action.UNMAP_GROUP, str(grant))
