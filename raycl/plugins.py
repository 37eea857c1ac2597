"""Loading a user's file of methods, writers, networks and streams."""

import sys
import traceback
import types
from pathlib import Path

from raycl.errors import InputError
from raycl.spec import digest

_loaded: dict[Path, tuple[bytes, types.ModuleType]] = {}


def load(path: Path) -> types.ModuleType:
    """Run a plug-in, unless it has run here as it now stands. It may import the files beside it."""
    path = path.expanduser().resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if path in _loaded and _loaded[path][0] == source:
        return _loaded[path][1]
    module = types.ModuleType(f"raycl_plugin_{digest(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        cause = error.msg if isinstance(error, SyntaxError) else error
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{path.name}:{line or 1}: {kind}{cause}") from None
    finally:
        sys.path.remove(str(path.parent))
    _loaded[path] = source, module
    return module
