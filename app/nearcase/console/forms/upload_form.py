"""An upload on its way from the preview to the memory.

The preview's own form carries the file back. So what is stored is what was previewed, whichever server gets
the second request, and a file that is never confirmed is kept nowhere.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from typing import Self

from nearcase.console.forms.posted import Fields
from nearcase.domain.cases.values import PLAIN_NUMBER
from nearcase.domain.errors import InvalidInput
from nearcase.domain.limits import Limits
from nearcase.domain.reading import CaseReader
from nearcase.services.sites.uploads import UploadOptions
from nearcase.tabular.cases import read_samples
from nearcase.tabular.files.table import read_table
from nearcase.tabular.rows import TableSamples

_CHOICES = ("encoding", "restandardise", "prevalence")


def confirmation_limit(limits: Limits) -> int:
    """The size of a form that carries the largest table."""
    return limits.table_bytes * 4 // 3 + limits.case_bytes


@dataclass(frozen=True)
class UploadForm:
    data: bytes
    fields: Fields

    @classmethod
    def carried_in(cls, fields: Fields) -> Self:
        try:
            return cls(urlsafe_b64decode(fields["file"]), fields)
        except (KeyError, ValueError):
            raise InvalidInput(
                "The previewed file did not come back with the form. Upload it again."
            ) from None

    def to_carry(self) -> Fields:
        choices = {name: self.fields[name] for name in _CHOICES if name in self.fields}
        return {"file": urlsafe_b64encode(self.data).decode(), **choices}

    def samples(self, reader: CaseReader) -> TableSamples:
        return read_samples(read_table(self.data, self.fields.get("encoding") or None, reader.limits), reader)

    def options(self, *, dry_run: bool) -> UploadOptions:
        """The options ticked. A preview confirms every doubt, so that it can show them beside the figures."""
        confirm = dry_run or "confirm" in self.fields
        return UploadOptions(dry_run, confirm, "restandardise" in self.fields, self._prevalence())

    def _prevalence(self) -> float | None:
        if not (text := self.fields.get("prevalence", "").strip()):
            return None
        if not (PLAIN_NUMBER.fullmatch(text) and 0 < float(text) < 100):
            raise InvalidInput("The true event rate is a percentage between 0 and 100, such as 4.5.")
        return round(float(text) / 100, 12)
