"""Every registered bundle."""

from sqlalchemy import Column, LargeBinary, Table

from nearcase.runtime.database.schema import JsonText, UtcTime, key, metadata, required

model_versions = Table(
    "model_versions",
    metadata,
    key("model"),
    key("version"),
    required("bundle", LargeBinary),
    required("added_at", UtcTime),
    # The digests of the cards that it had before, if any.
    Column("replaced_cards", JsonText),
)
