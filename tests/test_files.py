"""What a kill leaves behind is removed, and nothing that is in use or is someone else's."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import raycl
from raycl.errors import InputError
from raycl.files import atomic, remove_abandoned, scratch

WRITER = """
import sys
from contextlib import ExitStack
from pathlib import Path
from raycl.files import atomic, scratch

with ExitStack() as stack:
    (stack.enter_context(scratch("tmp")) / "log").touch()
    for name in sys.argv[1:]:
        stack.enter_context(atomic(Path(name))).write(b"half")
    print(flush=True)
    input()
"""


def test_drafts_stay_while_their_writer_lives_and_go_after_a_kill(home):
    sweep = {"base": {"stream": "split", "dataset": "tiny", "method": "finetune", "hidden": 8}, "seeds": 1}
    raycl.run(sweep, store="store", address="none")
    folders = [Path("store"), Path("store/runs"), Path("store/searches"), home / "checkpoints", home / "data"]
    mine = [Path("store/runs/.notes.part"), Path("tmp/raycl-0123abcd")]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.touch()

    def left():
        """After a command that has nothing to run, and a new scratch folder."""
        raycl.run(sweep, store="store", address="none")
        with scratch("tmp"):
            pass
        found = [file for folder in folders for file in folder.glob(".*.part*")]
        return {*found, *Path("tmp").iterdir()} - set(mine)

    command = [sys.executable, "-c", WRITER, *(folder / "file" for folder in folders)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert len(left()) == 2 * (len(folders) + 1)  # each has its lock
        writer.kill()
    assert left() == set()
    assert all(file.exists() for file in mine)


def test_a_write_tidies_its_folder():
    Path(f".{'0' * 32}.part").touch()
    (lock := Path(f".{'1' * 32}.part.lock")).touch()
    os.utime(lock, (0, 0))
    with atomic(Path("file")) as file:
        file.write(b"whole")
    assert [file.name for file in Path().iterdir()] == ["file"]


def test_writers_and_tidiers_at_once_lose_no_file():
    def write(number):
        remove_abandoned(Path())
        with atomic(Path(str(number))) as file:
            file.write(b"whole")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(200)))
    assert [file.read_bytes() for file in Path().iterdir()] == [b"whole"] * 200


@pytest.mark.parametrize(
    ("error", "stays"), [(InputError, False), (KeyboardInterrupt, False), (KeyError, True)]
)
def test_a_scratch_folder_outlives_only_an_unforeseen_error(error, stays):
    with pytest.raises(error), scratch("tmp") as folder:
        assert folder.stat().st_mode & 0o777 == 0o700
        raise error
    assert folder.exists() == stays
    with scratch("tmp"):
        assert not folder.exists()


def test_an_unusable_temporary_folder_is_bad_input():
    Path("file").touch()
    with pytest.raises(InputError, match="cannot make a temporary folder in"), scratch("file"):
        pass
