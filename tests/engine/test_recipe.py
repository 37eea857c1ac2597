"""Optimizers, schedules, augmentation and streams' inputs, against torch and torchvision."""

import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as V
from helpers import specs
from PIL import Image
from runs import MLP, RESNET, started, trained
from scipy.stats import chisquare
from slow_way import LR, ONE_HEAD, Slow
from torch.optim import lr_scheduler

import raycl
from raycl import plugins
from raycl.augment import CropFlip, Flip
from raycl.engine.inputs import chunks

OPTIMIZERS = {
    "sgd": (torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.05}),
    "adam": (torch.optim.Adam, {"weight_decay": 0.05}),
    "adamw": (torch.optim.AdamW, {"weight_decay": 0.5}),
}
SCHEDULES = {"constant": {}, "cosine": {}, "steps": {"milestones": "1x3", "decay": 0.3}}


@pytest.mark.parametrize("method", ["finetune", "agem"], ids=["in pieces", "flat"])
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_and_schedules_equal_torchs_over_several_tasks(name, schedule, method):
    kind, options = OPTIMIZERS[name]
    recipe = {"optimizer": name, "schedule": schedule, "epochs": 4} | options | SCHEDULES[schedule]
    slow = Slow(**ONE_HEAD, method=method, **recipe)
    optimizer = kind(slow.net.parameters(), LR, **options)
    for steps in slow.tasks:
        optimizer.param_groups[0]["lr"] = LR
        cosine = lr_scheduler.CosineAnnealingLR(optimizer, len(steps))
        by_epoch = lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.3)
        for number, (new, old) in enumerate(steps, 1):
            g = slow.cross_entropy(new)
            if old and g @ (r := slow.cross_entropy(old)) < 0:
                g = g - g @ r / (r @ r) * r
            for p, piece in zip(
                slow.net.parameters(), g.split([p.numel() for p in slow.net.parameters()]), strict=True
            ):
                p.grad = piece.view_as(p)
            optimizer.step()
            if schedule == "cosine":
                cosine.step()
            elif schedule == "steps" and number % (len(steps) // 4) == 0:
                by_epoch.step()
    slow.assert_equal()


@pytest.mark.parametrize("base", ["finetune", "ewc"], ids=["in pieces", "flat"])
def test_neither_decay_nor_momentum_moves_a_frozen_layer(plugin, base):
    text = f"""
@raycl.method("mine")
class Mine(raycl.method["{base}"]):
    def start_task(self, net, task, state):
        super().start_task(net, task, state)
        net.module.layers[0].requires_grad_(not task.index)
"""
    plugins.load(plugin(text))
    one, two = (
        trained(**MLP | {"tasks": n}, method="mine", momentum=0.9, weight_decay=0.1).net for n in (1, 2)
    )
    assert torch.equal(one.module.layers[0].weight, two.module.layers[0].weight)
    assert not torch.equal(one.head.weight, two.head.weight)


def test_crops_and_flips_equal_torchvisions():
    x, uniform = torch.rand(40, 3, 7, 9), torch.rand(40, 3)
    for image, draws, cropped, flipped in zip(
        x, uniform, CropFlip(crop_padding=2).apply(x, uniform), Flip().apply(x, uniform), strict=True
    ):
        flip = V.horizontal_flip if draws[0] < 0.5 else torch.clone
        assert torch.equal(cropped, flip(V.crop(V.pad(image, [2]), *(draws[1:] * 5).long().tolist(), 7, 9)))
        assert torch.equal(flipped, flip(image))


def test_draws_are_uniform_and_fresh_however_the_steps_are_chunked():
    [spec] = specs(
        **ONE_HEAD | {"train_rows": 200}, method="er", write_after="step", augment="crop-flip", epochs=20
    )
    run = started(spec)
    segments = run.start_task().segments

    def drawn(size):
        found = list(chunks([run], [segments], size))
        return torch.cat(
            [c[key].reshape(-1, 3) for key in ("new augment", "old augment") for c in found if key in c]
        )

    uniform = drawn(500)
    assert torch.equal(uniform, drawn(70)) and len(uniform.unique(dim=0)) == len(uniform) > 7000
    # Where a lone pixel in the middle of a row of 19 lands tells the flip and both offsets.
    image = (
        torch.zeros(len(uniform), 1, 9, 19).index_fill_(3, torch.tensor(4), 1)
        * (torch.arange(9) == 4)[:, None]
    )
    counts = CropFlip().apply(image, uniform).sum(0).flatten()
    assert (counts > 0).sum() == 2 * 9 * 9 and chisquare(counts[counts > 0]).pvalue > 0.001


def test_tests_and_writers_see_no_augmentation_and_padding_is_black_before_normalising():
    plain, run = (
        started(
            *specs(
                **RESNET | {"stream": "split", "dataset": "tiny", "network": "resnet18"},
                method="er",
                normalize=True,
                **more,
            )
        )
        for more in ({}, {"augment": "crop-flip"})
    )
    samples = torch.arange(len(run.feed.data.y_train))
    x = run.feed.train(samples).x
    assert torch.equal(x, plain.feed.train(samples).x)
    assert torch.equal(run.feed.test(0, samples[:9]).x, plain.feed.test(0, samples[:9]).x)
    torch.testing.assert_close(x.mean((0, 2, 3)), torch.zeros(3))
    torch.testing.assert_close(x.std((0, 2, 3), correction=0), torch.ones(3))
    raw = run.feed.data.arrays.x_train.reshape(-1, 3)
    corner = run.feed.train(samples[:1], torch.tensor([[0.9, 0, 0]])).x[0, :, 0, 0]
    assert corner.tolist() == pytest.approx(-raw.mean(0) / raw.std(0))


def test_each_update_has_the_same_new_rows_and_fresh_memory_rows():
    slow = Slow(**ONE_HEAD, method="er", updates=3, write_after="step", buffer_size=40)
    first, last = slow.tasks[0], slow.tasks[-1]
    assert len(last) == 9 and [old is None for _, old in first[:4]] == [True] * 3 + [False]
    assert all(torch.equal(last[n][0].x, last[n - n % 3][0].x) for n in range(9))
    assert len({old.x.numpy().tobytes() for _, old in last}) == 9
    assert slow.run.memory.offered == 3 * 23


def test_rotated_images_are_those_that_pillow_gives():
    run = started(*specs(stream="rotated", dataset="tiny", method="er", network="resnet18", tasks=3))
    assert len({task.angle for task in run.tasks}) == 3 and all(0 <= t.angle < 180 for t in run.tasks)
    arrays = run.feed.data.arrays
    for index, task in enumerate(run.tasks):
        train = run.feed.train(torch.from_numpy(run.feed.samples(index, np.arange(1))))
        for batch, image in (
            (train, arrays.x_train[0]),
            (run.feed.test(index, torch.arange(1)), arrays.x_test[0]),
        ):
            expected = np.asarray(Image.fromarray(image).rotate(task.angle))
            assert np.array_equal((batch.x[0] * 255).round().movedim(0, -1), expected)


def test_the_wide_resnet_is_the_usual_one():
    [spec] = specs(stream="der-split-cifar10", method="er")
    module = spec.cell.network.build((32, 32, 3), 10, np.random.default_rng(0))
    assert sum(p.numel() for p in module.parameters()) == 11_173_962
    ours = module.stages[4][2].first
    assert ours[1].eps == torch.nn.BatchNorm2d(1).eps
    assert ours[0].weight.std().item() == pytest.approx(
        torch.nn.Conv2d(512, 512, 3).weight.std().item(), 0.01
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"augment": "flip", "features": "resnet50", "dataset": "cifar10"}, "augment: flip needs images"),
        ({"augment": "crop-flip", "crop_padding": 8}, "augment: .* Lower crop_padding"),
        ({"augment": "crop"}, "unknown transform 'crop'"),
        (
            {"schedule": "steps", "milestones": "2x5", "epochs": 5},
            "milestones: .* epoch 5, and a task has only 5",
        ),
        ({"schedule": "steps"}, "milestones: schedule: steps needs"),
        ({"milestones": "2"}, "milestones: .* it needs schedule: steps"),
        ({"schedule": "steps", "milestones": [1, 2], "epochs": 5}, "milestones: a list is an axis.* 1x2"),
        ({"method": "icarl", "replay_batch": 3}, "replay_batch: .* icarl does not use it"),
        ({"eval_every": 0}, "eval_every: '0' is not valid"),
        ({"optimizer": "adam", "momentum": 0.9}, "momentum: no run uses"),
        ({"method": "icarl", "stream": "permuted"}, "method: icarl needs new classes"),
        ({"method": "scr", "augment": "none"}, "method: scr .* needs `augment`"),
        ({"method": "ahb", "normalize": True}, "method: ahb needs inputs between 0 and 1"),
        (
            {"stream": "rotated", "features": "resnet50", "dataset": "cifar10"},
            "dataset: rotated needs images",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_key(settings, message):
    with pytest.raises(raycl.InputError, match=message):
        specs(**{"stream": "split", "dataset": "digits", "method": "er"} | settings)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ({}, 1.0),
        ({"buffer_size": 350}, 0.2),
        ({"buffer_size": 351}, 1.0),
        ({"per_class": 60, "tasks": 2}, 0.2),
    ],
)
def test_a_der_stream_takes_the_settings_of_the_nearest_published_size(size, expected):
    [spec] = specs(stream="der-split-mnist", method="derpp", **size)
    assert spec.cell.method.alpha == expected
