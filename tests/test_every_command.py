"""Each command once, through the libraries that it uses. scripts/lowest runs this at their lower bounds."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.torch
from command import raycl, refusal
from PIL import Image
from torchvision.models import resnet50

from raycl import __version__

pytestmark = pytest.mark.slow

PLUGIN = """
import raycl

@raycl.method("smoke")
class Smoke(raycl.Method):
    pass
"""
SWEEP = "name: s\nseeds: 2\nbase: {stream: split, dataset: tiny, hidden: 8, method: er}\n"


def output(line):
    status, out, err = raycl(line)
    assert status == 0, err
    return out


def test_the_command_line_itself():
    assert output("--version").strip() == __version__
    for command in (
        "",
        "run",
        "status",
        "results",
        "report",
        "search",
        "submit",
        "job",
        "check",
        "data import",
    ):
        assert "Usage" in output(f"{command} --help")
    assert "quickstart" in output("list")
    assert raycl("run quickstart --device abacus").status == 2


def test_a_sweep_from_its_plan_to_its_report():
    Path("s.yaml").write_text(SWEEP + "runs: [{writer: [ring, reservoir]}]")
    assert "4 missing" in output("status s.yaml")
    assert "s.yaml" in output("submit s.yaml --address http://127.0.0.1:9 --dry-run")
    assert "ring" in output("run s.yaml --address none")
    assert [row["status"] for row in json.loads(output("results --format json"))] == ["done"] * 4
    output("report s.yaml --out report")
    assert {".md", ".tex", ".csv", ".png", ".pdf", ".html"} <= {f.suffix for f in Path("report").rglob("*")}
    assert "seeds" in refusal("status s.yaml --seeds 0")


def test_a_search():
    space = "search: {samples: 3, fresh_seeds: 2, space: {lr: {loguniform: [0.01, 1]}}}"
    Path("s.yaml").write_text(SWEEP + space)
    output("search s.yaml --address none")
    assert Path("s-best.yaml").exists() and Path("s-space.png").exists()


def test_a_plugin_is_checked():
    from raycl import plugins

    (file := Path("smoke.py").resolve()).write_text(PLUGIN)
    try:
        assert "smoke" in output("check smoke.py")
    finally:
        plugins.unload(file)


def test_data_from_images_and_parquet_to_features(monkeypatch):
    monkeypatch.setenv("RAYCL_HOME", str(Path("home").resolve()))
    images, labels = (
        np.random.default_rng(0).integers(256, size=(40, 8, 8, 3), dtype=np.uint8),
        np.arange(40) % 2,
    )
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(f"pictures/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pictures/{label}/{number}.png")
    files = [Path(f"pictures/{label}/{number}.png").read_bytes() for number, label in enumerate(labels)]
    pq.write_table(pa.table({"image": files, "label": labels}), "train.parquet")
    assert "2 classes" in output("data import pictures pictures")
    assert "2 classes" in output("data import table train.parquet")
    safetensors.torch.save_file(resnet50().state_dict(), "w.safetensors")
    output("data prepare pictures --weights w.safetensors --resize 32 --address none")
    assert "features of 40 images" in output("data list")
