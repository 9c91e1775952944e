"""Run by nearcase.runtime.database.migration, which holds the lock and the transaction."""

from alembic import context

from nearcase.features import import_tables
from nearcase.runtime.database.schema import metadata

import_tables()
context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
