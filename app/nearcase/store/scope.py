"""One site's use of one model: what nearly every query is confined to."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table


@dataclass(frozen=True, slots=True)
class Scope:
    site: str
    model: str

    def of(self, table: Table) -> ColumnElement[bool]:
        return (table.c.site == self.site) & (table.c.model == self.model)
