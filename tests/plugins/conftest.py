from pathlib import Path
from textwrap import dedent

import pytest

from raycl import plugins

HEADER = "import numpy as np, torch, torch.nn.functional as F\nimport raycl\n"


@pytest.fixture
def plugin():
    """Writes a plug-in. Its parts are forgotten after the test."""

    def write(text, name="mine.py", header=HEADER):
        Path(name).write_text(header + dedent(text))
        return Path(name).resolve()

    yield write
    for path in list(plugins._loaded):
        plugins.unload(path)
