"""Changing a model's active version while servers run: check, let them fit it, and switch in a moment."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nearcase.bundle.bundle import Bundle
from nearcase.domain.errors import Conflict, Unavailable
from nearcase.services.models.carry_over import CarryOver, Findings
from nearcase.services.models.library import Library
from nearcase.services.runtime.fitting_ahead import LOOK_SECONDS
from nearcase.services.sites.judging.ledger import ledger_of
from nearcase.store.engine.database import Connection, Database, advance_generation
from nearcase.store.queries.access import audit
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.configuration import activation, models, snapshot
from nearcase.store.queries.ranking import summaries
from nearcase.store.tables import Scope

# After so many rounds of catching up, whatever the sites have changed again is checked under the lock.
_MOST_ROUNDS = 5
# So many audit entries, and their scores, can be read under the lock.
_FEW_ENTRIES = 200
# A server that finishes no site's fit in this time is taken to have stopped.
SILENT_SECONDS = 60.0


class Activation:
    """Making one checks all that is stored, and changes nothing. The model must have an active version."""

    def __init__(self, database: Database, candidate: Bundle, *, confirm: bool = False) -> None:
        self._database, self._candidate, self._confirm = database, candidate, confirm
        with database.alone() as connection:
            active = models.active_version(connection, candidate.name)
            self._mark = activation.mark(connection)
        self.is_needed = active != candidate.version
        self._check = CarryOver(Library(database), active, candidate)
        if self.is_needed:
            self._check.check_all(self._mark)

    def findings(self) -> Findings:
        return self._check.findings() if self.is_needed else Findings("It is active already.")

    def raise_if_refused(self) -> None:
        if reasons := self._check.refusal(self._confirm):
            model, version = self._candidate.name, self._candidate.version
            if not self._check.refusal(confirmed=True):
                reasons.append(
                    "To accept that, give --confirm to `models activate` or `models add --activate`."
                )
            raise Conflict("\n  ".join([f"{model} {version} was not activated.", *reasons]))

    def switch(self) -> None:
        """Makes the candidate active, which must be stored by now. Raises Conflict if it is refused."""
        self.raise_if_refused()
        if not self.is_needed:
            return
        with self._fitted_by_servers():
            for rounds_left in reversed(range(_MOST_ROUNDS)):
                if self._try_switching(is_last_round=not rounds_left):
                    break
        self._convert_outcomes()

    def _convert_outcomes(self) -> None:
        """Stores each outcome in the new version's terms, which a site's next look would otherwise do."""
        library = Library(self._database)
        with suppress(Unavailable):
            for site in snapshot.current(self._database).sites:
                ledger_of(library, Scope(site, self._candidate.name), self._candidate)
                library.forget(site)

    @contextmanager
    def _fitted_by_servers(self) -> Iterator[None]:
        """Waits until running servers hold each site's model under the candidate too."""
        model, version = self._candidate.name, self._candidate.version
        if not any(site.memories[model].version for site in snapshot.current(self._database).sites.values()):
            yield
            return
        with self._database.changing() as connection:
            activation.announce(connection, model, version)
        try:
            _wait_for_servers(self._database)
            yield
        except BaseException:
            with self._database.changing() as connection:
                activation.withdraw(connection, model, version)
            raise

    def _try_switching(self, is_last_round: bool) -> bool:
        """Whether it is done. If much has changed since the last look, that is checked instead."""
        model = self._candidate.name
        with self._database.alone() as connection:
            active = models.active_version(connection, model)
            if active == self._candidate.version:
                return True
            if active != self._check.active_version:
                raise Conflict(f"{model} {active} was activated meanwhile. Run the command again.")
            earlier, self._mark = self._mark, activation.mark(connection)
            if is_last_round or self._mark.entry - earlier.entry <= _FEW_ENTRIES:
                changes = activation.changes_between(connection, model, earlier, self._mark)
                if is_last_round or self._check.is_quick(changes):
                    self._check.check_changes(changes)
                    self.raise_if_refused()
                    advance_generation(connection)
                    make_active(connection, self._candidate, bool(self._check.refusal(confirmed=False)))
                    return True
        with self._database.reading() as connection:
            changes = activation.changes_between(connection, model, earlier, self._mark)
        self._check.check_changes(changes)
        self.raise_if_refused()
        return False


def make_active(connection: Connection, bundle: Bundle, with_losses: bool = False) -> None:
    """The switch itself, which takes no longer for many patients than for few."""
    models.activate(connection, bundle.name, bundle.version)
    summaries.rebuild(connection, bundle.name)
    detail = f"{bundle.version}, with confirmed losses" if with_losses else bundle.version
    audit.at_every_site(connection, Action.ACTIVATE_MODEL, detail, bundle.name)


def _wait_for_servers(database: Database) -> None:
    # Nothing says how many servers there are, so each gets a few looks' time to speak up.
    time.sleep(4 * LOOK_SECONDS)
    progress: dict[str, tuple[int, float]] = {}
    while True:
        with database.reading() as connection:
            working = activation.sites_left_to_fit(connection)
        if not working:
            return
        for server, left in working.items():
            if server not in progress or progress[server][0] != left:
                progress[server] = left, time.monotonic()
            elif time.monotonic() - progress[server][1] > SILENT_SECONDS:
                with database.writing() as connection:
                    activation.report_fitting(connection, server, 0)
        time.sleep(LOOK_SECONDS)
