"""A pack on the GPU in a new process, for a sweep without Ray whose own process has lost the GPU."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from raycl.errors import InputError
from raycl.notices import DeviceLostError
from raycl.sweep.packs import Pack


def run_in_child(pack: Pack, batched: bool, **listeners: Callable) -> None:
    """Tells `finished`, `progress` and `notify`. As `run_pack` does, it may raise `DeviceLostError`."""
    from raycl.orchestration.pickling import wrapped

    ours, theirs = Pipe()
    # Not multiprocessing's spawn, which would run the user's script again.
    command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment) as child:
        theirs.close()
        try:
            with suppress(EOFError, ConnectionError):
                ours.send((wrapped(pack), batched))
                while True:
                    kind, news = ours.recv()
                    if kind == "lost":
                        raise DeviceLostError(news)
                    listeners[kind](news)
            if child.wait():
                raise InputError(f"--device: a new process on the GPU ended with status {child.returncode}")
        finally:
            child.kill()


def _serve(parent: Connection) -> None:
    from raycl.engine import run_pack

    def sender(kind: str) -> Callable[[object], None]:
        return lambda news: parent.send((kind, news))

    pickled, batched = parent.recv()
    pack = pickle.loads(pickled)
    listeners = {kind: sender(kind) for kind in ("progress", "notify")}
    try:
        for row in run_pack(pack, pack[0].cell.source.load(), device="cuda", batched=batched, **listeners):
            parent.send(("finished", row))
    except DeviceLostError as error:
        parent.send(("lost", str(error)))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
