"""Keeping PostgreSQL's planner from taking a site for empty when it has just grown.

It then compares every row of the site with every patient asked for, and a worklist's round takes seconds.
Autovacuum mends that only after a minute or, in a large table, once a tenth of all rows have changed.
"""

from sqlalchemy import Connection, Table, func, select

from nearcase.features.patients.queries.summaries import backlog_size
from nearcase.features.patients.tables import pending_summaries, summaries
from nearcase.features.receipts.tables import scores
from nearcase.runtime.database.connections import Database
from nearcase.runtime.database.schema import Scope

# Plans go wrong where the planner expects under the first number of rows, and that hurts from the second on.
_FEW, _MANY = 50, 150


def correct_estimates(database: Database, scope: Scope) -> None:
    """Analyses those of the worklist's tables whose rows for this site the planner does not know of."""
    if database.is_sqlite:
        return
    with database.committing_each() as connection:
        # A short backlog is quick under any plan, and analysing a large table is not.
        if backlog_size(connection, scope, _MANY) < _MANY:
            return
        for table in (scores, summaries, pending_summaries):
            if expected_rows(connection, table, scope) < _FEW and _has_many(connection, table, scope):
                connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table.name}")


def expected_rows(connection: Connection, table: Table, scope: Scope) -> float:
    asked = f"EXPLAIN (FORMAT JSON) SELECT FROM {table.name} WHERE site = %s AND model = %s"
    [explained] = connection.exec_driver_sql(asked, (scope.site, scope.model)).scalar_one()
    return float(explained["Plan"]["Plan Rows"])


def _has_many(connection: Connection, table: Table, scope: Scope) -> bool:
    some = select(table.c.site).where(scope.of(table)).limit(_MANY).subquery()
    return connection.scalar(select(func.count()).select_from(some)) == _MANY
