"""Packs as bytes that any worker can open."""

import pickle
import sys

from ray import cloudpickle

from raycl.errors import InputError
from raycl.fingerprint import Fingerprint
from raycl.sweep.packs import Pack


def wrapped(pack: Pack) -> bytes:
    """A user's own code travels with the pack, so workers need no copy of its files."""
    plugins = {type(part) for spec in pack for part in spec.cell.parts.values() if not part.is_built_in()}
    names = {name for plugin in plugins for name in Fingerprint(plugin).modules}
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(pack))
    except (TypeError, pickle.PicklingError) as error:
        listed = ", ".join(sorted(plugin.name for plugin in plugins))
        raise InputError(
            f"{listed} cannot be sent to a worker, because of a global that it uses: {error}"
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
