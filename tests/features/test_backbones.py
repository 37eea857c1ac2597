"""timm's models, and a plug-in's."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from command import raycl as command
from extracted import assert_timms_own, by_timm, cell, extracted
from helpers import ROOT
from PIL import Image

import raycl
from raycl.data import catalog
from raycl.data.backbones import timm_library, timm_models
from raycl.sweep import load

OWN = re.search(r"```python\n# mine.py\n(.*?)```", (ROOT / "docs" / "features.md").read_text(), re.DOTALL)[1]
TINY = {"stream": "split", "dataset": "tiny"}


def refused(plugins=(), **settings):
    Path("s.yaml").write_text(json.dumps({"base": TINY | {"method": "ncm"} | settings} | dict(plugins)))
    status, out, err = command("run s.yaml --address none")
    assert (status, out) == (2, "") and err.splitlines()[-1].startswith("raycl: "), err
    return err.splitlines()[-1]


@pytest.mark.parametrize("resize", [None, 64])
@pytest.mark.parametrize("kind", ["conv", "vit"])
def test_features_of_photographs_are_timms_own(photos, models, kind, resize):
    settings = photos | models[kind] | {"resize": resize}
    assert_timms_own(extracted(**settings), settings)
    assert cell(**settings).settings["resize"] == (resize or 160)


def test_features_of_arrays_are_timms_own(models):
    arrays = catalog.load(cell(**TINY).source.parts[0])
    expected = by_timm(map(Image.fromarray, arrays.x_test), **models["vit"])
    np.testing.assert_allclose(extracted(**TINY, **models["vit"]).x_test, expected, atol=1e-3)


def test_only_methods_that_reconstruct_get_scaled_features(photos, models):
    settings = photos | models["vit"]
    raw, scaled = extracted(**settings).x_train, extracted(**settings, method="combined-replay").x_train
    assert raw.min() < 0
    np.testing.assert_allclose(scaled, (raw - raw.min(0)) / np.ptp(raw, axis=0), atol=1e-6)
    assert cell(**photos, features="resnet50").source.scaled
    # They are still one stream, so a report compares them.
    assert cell(**settings).source.id == cell(**settings, method="ahb").source.id
    sweep = {"base": settings, "runs": [{"method": "ncm"}, {"method": "combined-replay", "hidden": 8}]}
    rows = raycl.run(sweep, address="none")
    assert rows["status"].to_pylist() == ["done"] * 2 and rows["accuracy"][0].as_py() > 0.7


def test_the_id_and_the_key_follow_the_contents_of_the_weights(models):
    shutil.copy(models["vit"]["weights"], "copy")
    first, copy = (
        cell(**TINY | models["vit"]),
        cell(**TINY | models["vit"] | {"weights": "copy", "resize": 160}),
    )
    assert (first.id, first.source.shards[0].folder) == (copy.id, copy.source.shards[0].folder)
    state = safetensors.torch.load_file("copy")
    safetensors.torch.save_file(state | {"norm.bias": state["norm.bias"] + 1}, "other")
    for change in ({"weights": "other"}, {"resize": 64}):
        other = cell(**TINY | models["vit"] | change)
        assert other.id != first.id and other.source.shards[0].folder != first.source.shards[0].folder


def test_a_training_checkpoint_with_another_head_gives_the_same_features(models):
    state = safetensors.torch.load_file(models["conv"]["weights"])
    state |= {key: state[key][:3] for key in ("fc.weight", "fc.bias")}
    torch.save(
        {"epoch": 3, "state_dict": {f"module.{key}": value for key, value in state.items()}}, "last.pth"
    )
    settings = TINY | models["conv"] | {"resize": 32}
    assert np.array_equal(
        extracted(**settings | {"weights": "last.pth"}).x_test, extracted(**settings).x_test
    )


def test_a_model_that_is_shipped_or_has_been_seen_is_planned_without_torch(models):
    cell(**TINY | models["vit"])
    runs = [models["vit"], {"features": "timm/vit_base_patch16_224.augreg_in21k"}]
    sweep = {"base": TINY | {"method": "ncm"}, "runs": runs}
    code = f"import sys, raycl.sweep; raycl.sweep.load({sweep}); print({{'torch', 'ray'}} & {{*sys.modules}})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_what_is_shipped_of_models_is_what_timm_says():
    for key, known in timm_models.KNOWN.items():
        config = timm.get_pretrained_cfg(key.split()[0])
        if key.endswith(" weights"):
            assert known[0] == config.hf_hub_id
        else:
            assert known["preprocessing"] == json.loads(
                json.dumps(timm.data.resolve_data_config(config.to_dict()))
            )
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    assert json.loads(json.dumps(timm_library.card(name, None))) == timm_models.KNOWN[name]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"features": "timm/resnet_18"},
            "features: timm has no model 'resnet_18'. Did you mean timm/resnet18 ",
        ),
        ({"features": "timm/resnet18.tv_1k"}, "Did you mean timm/resnet18.tv_in1k"),
        ({"features": "timm/dinov2"}, "Did you mean timm/vit_"),
        ({"features": "timm/"}, "timm has no model ''"),
        ({"features": "resnet18"}, "For a model of timm's, write timm/resnet18"),
        ({"resize": 100}, "resize: timm/test_vit.r160_in1k cuts images into patches of 16 pixels"),
        ({"features": "timm/inception_v3", "resize": 32}, "cannot take images of 32 pixels"),
        ({"features": "timm/test_resnet"}, "weights: they do not fit timm/test_resnet.r160_in1k"),
        ({"weights": "fewer"}, "norm.bias is missing"),
        ({"weights": "deeper"}, "which has no blocks.99.norm1.bias"),
        ({"weights": "nan"}, "gives NaN or infinity"),
        ({"weights": "text"}, "weights: the file is cut short"),
        ({"weights": "absent"}, "s.yaml:1: weights: "),
    ],
)
def test_bad_input_ends_in_one_message(models, change, message):
    state = safetensors.torch.load_file(models["vit"]["weights"])
    bias = state.pop("norm.bias")
    torch.save(state, "fewer")
    torch.save(state | {"norm.bias": bias, "blocks.99.norm1.bias": bias}, "deeper")
    torch.save(state | {"norm.bias": bias * torch.nan}, "nan")
    Path("text").write_text("hello, world")
    assert message in refused(**models["vit"] | change)


@pytest.mark.parametrize(("written", "meant"), [("ResNet50", "resnet50"), ("None", None)])
def test_other_spellings_keep_their_ids(written, meant):
    assert cell(**TINY, features=written).id == cell(**TINY, features=meant).id


def test_prepare_takes_a_backbone_and_a_table_names_it(photos, models):
    options = "--backbone {features} --weights {weights} --address none".format(**models["vit"])
    assert command(f"data prepare photos {options}").status == 0
    assert "timm/test_vit.r160_in1k features of 24 images at 160 pixels" in command("data list").out
    assert not cell(**photos | models["vit"]).source.shards[0].missing()
    Path("s.yaml").write_text(json.dumps({"base": photos | models["vit"] | {"method": "ncm"}}))
    table = command("run s.yaml --address none --where resize=160").out
    assert "features=timm/test_vit.r160_in1k" in table and "resize" not in table


def test_a_plug_ins_backbone_is_pinned_by_its_code_and_its_weights(plugin, photos):
    def own(**settings):
        base = photos | {"method": "ncm", "features": "my-resnet", "weights": "mine.pt"} | settings
        return load({"plugins": ["mine.py"], "base": base}).entries[0].cell

    from torchvision.models import resnet18

    plugin(OWN, header="")
    torch.save((network := resnet18()).state_dict(), "mine.pt")
    first = own()
    assert (
        command(
            "data prepare photos --backbone my-resnet --plugin mine.py --weights mine.pt --address none"
        ).status
        == 0
    )
    network.fc = torch.nn.Identity()
    preprocess = first.source.features.backbone.preprocess(128)
    with torch.no_grad():
        expected = network.eval()(preprocess(Image.open("photos/test/a/16.jpg"))[None]).numpy()
    assert np.abs(first.source.load().x_test - expected).max(1).min() < 1e-3

    plugin(OWN + "# a comment", header="")
    assert own().id == first.id
    plugin(OWN.replace("    size = 128", "    size, mean = 128, (0.5, 0.5, 0.5)"), header="")
    edited = own()
    torch.save(resnet18().state_dict(), "mine.pt")
    assert len({found.source.shards[0].folder for found in (first, edited, own())}) == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "return torch.nn.Conv2d(3, 2, 3)",
            "should give a row of numbers an image, but gives shape (2, 2, 30, 30)",
        ),
        ("return weights['x']", "own cannot be built for 32 pixels (TypeError: "),
        ("return torch.nn.Linear(7, 2)", "own cannot take images of 32 pixels (RuntimeError: "),
        (
            "torch.seed(); return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 2))",
            "other weights",
        ),
    ],
)
def test_a_bad_backbone_ends_in_one_message(plugin, body, message):
    plugin(f"""
        @raycl.backbone("own")
        class Own(raycl.Backbone):
            def build(self, weights, size):
                {body}
    """)
    assert message in refused({"plugins": ["mine.py"]}, features="own", resize=32)


def test_a_plug_in_may_take_resnet50s_name_and_tables_say_so(plugin):
    plugin("""
        @raycl.backbone("resnet50")
        class Pixels(raycl.Backbone):
            size = 12

            def build(self, weights, size):
                return torch.nn.Flatten()
    """)
    base = TINY | {"method": "ncm", "features": "resnet50"}
    Path("s.yaml").write_text(json.dumps({"plugins": ["mine.py"], "base": base}))
    assert "The backbone resnet50 is a plug-in" in command("run s.yaml --address none").out
    assert cell(**base).source.shape == (2048,)
