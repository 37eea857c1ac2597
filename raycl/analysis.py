"""The papers' scripts, as in `python -m raycl.analysis.prioritized_replay`."""

from pathlib import Path

# A wheel holds them inside the package, and a checkout beside it. With a path, this module is their package.
_PACKAGE = Path(__file__).parent
FOLDER = _PACKAGE / "analysis" if (_PACKAGE / "analysis").is_dir() else _PACKAGE.parent / "analysis"
__path__ = [str(FOLDER)]
