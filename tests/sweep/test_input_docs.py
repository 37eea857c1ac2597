"""The examples and figures in the pages on sweeps and data."""

import dataclasses
import re
from pathlib import Path

import pytest
from command import raycl
from helpers import ROOT

from raycl.data import catalog, limits, parquet
from raycl.data.official import OFFICIAL
from raycl.spec import Replay, Training
from raycl.sweep import document, expand, mismatch
from raycl.sweep.settings import REGISTRIES

SWEEPS, DATA = ((ROOT / "docs" / name).read_text("utf-8") for name in ("sweeps.md", "data.md"))


@pytest.mark.parametrize("page", [SWEEPS, DATA], ids=["sweeps", "data"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A YAML block is the file last named before it, and a command's comment is part of its output."""
    monkeypatch.setenv("RAYCL_HOME", str(tmp_path / "home"))
    commands = 0
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        language, text = block.groups()
        if language == "yaml":
            Path(re.findall(r"`(\w+\.yaml)`", page[: block.start()])[-1]).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            for line in text.splitlines():
                command, _, comment = line.removeprefix("raycl ").partition("#")
                status, out, err = raycl(command + " --address none" * command.startswith("run"))
                assert status == 0, err
                assert out and comment in out
                commands += 1
    assert commands >= 4


def test_every_key_but_the_methods_own_is_described():
    parts = [cls for kind, names in REGISTRIES.items() if kind != "method" for cls in names.values()]
    parts = [Training, Replay, *(cls for cls in parts if cls.is_built_in())]
    keys = {
        *expand.TOP_KEYS,
        *REGISTRIES,
        *(field.name for cls in parts for field in dataclasses.fields(cls)),
    }
    assert [key for key in keys if f"`{key}`" not in SWEEPS] == []


def test_the_stated_limits_and_names_are_the_real_ones():
    for limit in (expand.MAX_RUNS, expand.MAX_SEED, mismatch.MAX_WEIGHTS):
        assert f"| {limit:,} |" in SWEEPS
    assert f"{document.MAX_BYTES // 1024} KiB" in SWEEPS
    assert f"{limits.MAX_BYTES // 2**30} GiB" in DATA and f"1 to {catalog.MAX_SIDE:,}" in DATA
    for names in (parquet.INPUT_NAMES, parquet.LABEL_NAMES):
        assert ", ".join(f"`{name}`" for name in names) in DATA
    for name, info in OFFICIAL.items():
        assert f"| `{name}` | {info.train:,} | {info.test:,} |" in DATA
