"""Batches under way."""

from sqlalchemy import Table

from nearcase.runtime.database.schema import key, metadata, required

# What an erasure needs to reach a batch that has stored nothing yet.
open_batches = Table(
    "open_batches",
    metadata,
    key("id"),
    required("site"),
    # Digests of its patients' identifiers, and of those erased since it began, each after a space.
    required("patients"),
    required("erased"),
)
