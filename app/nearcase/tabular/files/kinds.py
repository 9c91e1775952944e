"""Telling the files of statistics packages by their first bytes."""

import re
from enum import StrEnum


class Package(StrEnum):
    SPSS = "SPSS"
    STATA = "Stata"
    SAS = "SAS"
    SAS_TRANSPORT = "SAS transport"
    PARQUET = "Parquet"


_STARTS = {
    Package.SPSS: re.compile(rb"\$FL[23]"),
    # Before Stata 13: the format's number, the byte order, and a 1.
    Package.STATA: re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    Package.SAS: re.compile(rb"\0{12}\xc2\xea\x81\x60"),
    Package.SAS_TRANSPORT: re.compile(rb"HEADER RECORD\*{7}LIB"),
    # PAR1 is also a gene, which may head a CSV file. In Parquet a control character follows.
    Package.PARQUET: re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]"),
}


def package_of(data: bytes) -> Package | None:
    """The format that a file's first bytes show, or None if it is none of these."""
    return next((package for package, start in _STARTS.items() if start.match(data)), None)
