"""Declare that raycl's code, as it now stands, gives the results of its revision numbers.

If the golden tests pass, this rewrites raycl/revisions/listed.json, and edits no longer enter run ids.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    sys.path.insert(0, str(ROOT))
    # Before the tests, since this reads the source: an edit made while they run is not listed.
    from raycl.revisions import built_in
    from raycl.sweep.settings import REGISTRIES

    if subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/engine/test_golden.py"], cwd=ROOT
    ).returncode:
        sys.exit("The golden tests failed, so nothing was listed. docs/ids.md says what to do.")
    parts = (part for registry in REGISTRIES.values() for part in registry.values())
    built_in.write_list(name for part in parts for name in part.built_in_modules())
    print(f"Wrote {built_in.LIST.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
