"""The files that `train` writes: all of them or none, and never over something a person wrote."""

import os
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self
from zipfile import ZipFile, is_zipfile

from nearcase.domain.errors import InvalidInput

if TYPE_CHECKING:
    from nearcase.bundle.bundle import Bundle


@dataclass(frozen=True)
class Outputs:
    bundle: Path
    report: Path
    # None where the spec was given.
    spec: Path | None
    # A spec that was edited and is in the usual place, but was not given.
    passed_over: Path | None

    @classmethod
    def plan(cls, bundle: Path, table: Path, given_spec: Path | None) -> Self:
        """Where each file will go. Raises now what would otherwise be found only after training."""
        if bundle.is_dir():
            raise InvalidInput(
                f"--out names the folder {bundle}. Name a file, such as {bundle / 'model.nearcase'}."
            )
        report, usual = (
            bundle.with_name(f"{bundle.stem}.{ending}") for ending in ("report.html", "spec.toml")
        )
        for output in filter(Path.exists, (bundle, report)):
            if output.is_dir() or any(output.samefile(each) for each in (table, given_spec) if each):
                raise InvalidInput(f"Training would overwrite {output}. Choose another --out.")
        if bundle.exists() and not _is_bundle_or_empty(bundle):
            raise InvalidInput(f"{bundle} exists and is no bundle. Choose another --out, or remove it.")
        folder = next(filter(Path.exists, bundle.absolute().parents))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InvalidInput(f"Cannot write in {folder}. Choose another --out.")
        if given_spec:
            return cls(bundle, report, None, None)
        numbered = (bundle.with_name(f"{bundle.stem}.spec.{number}.toml") for number in count(2))
        spec = next(filter(_is_ours_to_replace, chain([usual], numbered)))
        return cls(bundle, report, spec, None if spec == usual else usual)

    def write(self, bundle: "Bundle", report: str, spec: str) -> None:
        from nearcase.bundle.archive import save_bundle

        self.bundle.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".nearcase-", dir=self.bundle.parent) as name:
            staging = Path(name)
            save_bundle(bundle, staging / self.bundle.name)
            (staging / self.report.name).write_bytes(report.encode())
            if self.spec and _is_ours_to_replace(self.spec):
                (staging / self.spec.name).write_bytes(_stamped(spec.encode()))
            for file in list(staging.iterdir()):
                file.replace(self.bundle.with_name(file.name))


def _is_bundle_or_empty(path: Path) -> bool:
    from nearcase.bundle.archive import MANIFEST

    if not is_zipfile(path):
        return path.is_file() and path.stat().st_size == 0
    # A workbook is a zip file too.
    with ZipFile(path) as archive:
        return MANIFEST in archive.namelist()


def _stamped(spec: bytes) -> bytes:
    checksum = sha256(spec).hexdigest()[:12]
    return f"# Inferred ({checksum}). Once you edit it, `train` never replaces it.\n".encode() + spec


def _is_ours_to_replace(path: Path) -> bool:
    if not path.exists():
        return True
    return path.is_file() and (text := path.read_bytes()) == _stamped(text.partition(b"\n")[2])
