"""Run by nearcase.store.migration, which holds the lock and the transaction."""

from alembic import context

from nearcase.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
