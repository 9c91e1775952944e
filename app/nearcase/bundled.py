"""Where the folders that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries them inside the package; a checkout keeps them at its root.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]

MIGRATIONS = _ROOT / "migrations"
MODELS = _ROOT / "models"
