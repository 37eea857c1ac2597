"""The field's standard methods, each against a slow and direct version of its formula."""

import copy
from itertools import chain

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import specs
from runs import MLP, RESNET, in_torchs_order, started, trained
from scipy.optimize import minimize
from slow_way import LR, ONE_HEAD, Slow

from raycl.engine.inputs import chunks
from raycl.engine.loop import Step
from raycl.models import per_row

SPLIT_RESNET = {"stream": "split", "dataset": "tiny", "network": "resnet18", "tasks": 2, "train_rows": 23}
SPLIT, NETWORKS = (
    pytest.mark.parametrize(
        "network", [mlp, pytest.param(resnet, marks=pytest.mark.slow)], ids=["mlp", "resnet18"]
    )
    for mlp, resnet in ((ONE_HEAD, SPLIT_RESNET), (MLP, RESNET))
)


def descend(slow, loss):
    slow.weights = slow.weights - LR * slow.gradient(loss)


def rows_of(slow, index):
    return list(slow.run._view(index).batches(10))


def features(module, x):
    head = module.head if hasattr(module, "head") else module.layers[-1]
    seen = []
    with head.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
        module(x)
    return seen[0]


@SPLIT
@pytest.mark.parametrize("name", ["der", "derpp"])
def test_der_takes_a_pass_for_each_batch_and_keeps_the_steps_own_logits(network, name):
    slow, kept = Slow(**network, method=name, buffer_size=12, alpha=0.3), {}
    for schedule, steps in zip(slow.schedules, slow.tasks, strict=True):
        numbers = [{k: s[k][n] for k in s} for s in schedule.segments for n in range(len(s["new"]))]
        for (new, old), samples in zip(steps, numbers, strict=True):

            def loss(new=new, old=old, samples=samples):
                logits = slow.net(new.x)
                total = F.cross_entropy(logits, new.y)
                if old:
                    size = len(old) // (2 if name == "derpp" else 1)
                    stored = torch.stack([kept[sample] for sample in samples["old"][:size]])
                    total = total + 0.3 * F.mse_loss(slow.net(old.x[:size]), stored)
                    if name == "derpp":
                        total = total + 0.5 * F.cross_entropy(slow.net(old.x[size:]), old.y[size:])
                kept.update(zip(samples["new"], logits.detach(), strict=True))
                return total

            descend(slow, loss)
    slow.assert_equal()


@SPLIT
def test_lwf(network):
    slow = Slow(**network, method="lwf", alpha=0.7, temperature=3, epochs=2)
    head = slow.net.head if hasattr(slow.net, "head") else slow.net.layers[-1]
    for index, steps in enumerate(slow.tasks):
        old, seen, teacher = 2 * index, 2 * index + 2, copy.deepcopy(slow.net.eval())
        optimizer = torch.optim.SGD(head.parameters(), LR)
        for batch in rows_of(slow, index) * 2 * bool(index):
            optimizer.zero_grad()
            with torch.enable_grad():
                F.cross_entropy(slow.net(batch.x)[:, old:seen], batch.y - old).backward()
            optimizer.step()
        slow.net.train()
        for new, _ in steps:

            def loss(new=new, old=old, seen=seen, teacher=teacher):
                logits, target = slow.net(new.x), (teacher(new.x).detach()[:, :old] / 3).softmax(1)
                distilled = F.cross_entropy(logits[:, :old] / 3, target) if old else 0
                return F.cross_entropy(logits[:, :seen], new.y) + 0.7 * distilled

            descend(slow, loss)
    slow.assert_equal()


def test_si():
    slow = Slow(**ONE_HEAD, method="si", strength=3000, xi=0.01)
    importance, clipped = 0, False
    for steps in slow.tasks:
        anchor, fall = slow.weights, 0
        for new, _ in steps:
            before, g = slow.weights, slow.cross_entropy(new)
            total = g + 2 * 3000 * importance * (before - anchor)
            clipped |= bool(total.abs().max() > 1)
            slow.weights = before - LR * total.clamp(-1, 1)
            fall = fall - g * (slow.weights - before)
        importance = importance + fall / ((slow.weights - anchor) ** 2 + 0.01)
    assert clipped
    slow.assert_equal()


@NETWORKS
def test_oewc(network):
    slow = Slow(**network, method="oewc", strength=20, gamma=0.6)
    fisher, anchor = 0, 0
    for index, steps in enumerate(slow.tasks):
        slow.net.train()
        for new, _ in steps:
            slow.weights = slow.weights - LR * (
                slow.cross_entropy(new) + 40 * fisher * (slow.weights - anchor)
            )
        slow.net.eval()
        rows = [row for batch in rows_of(slow, index) for row in batch]
        terms = [slow.logits(row).softmax(1)[0, row.y] * slow.cross_entropy(row) ** 2 for row in rows]
        fisher, anchor = 0.6 * fisher + sum(terms) / len(rows), slow.weights
    slow.assert_equal()
    torch.testing.assert_close(in_torchs_order(slow.run, slow.run.state["importance"]), fisher)


def test_squared_gradients_by_layers_equal_those_row_by_row():
    run = trained(**ONE_HEAD, method="finetune", activation="mish", precision="float64")
    batch, weights = next(run._view(0).batches(9)), torch.rand(9).double()
    given = run.net, batch, lambda rows: run.net.logits(rows).square().sum(1), weights
    torch.testing.assert_close(per_row._by_layers(*given), per_row.row_by_row(*given))


def test_gem():
    slow, projected = Slow(**ONE_HEAD | {"tasks": 4}, method="gem", buffer_size=20, margin=0.3), 0
    for index, steps in enumerate(slow.tasks):
        for new, old in steps:
            g = slow.cross_entropy(new)
            if index:
                assert old.task.bincount().tolist() == [5] * index
                G = torch.stack([slow.cross_entropy(old[old.task == task]) for task in range(index)])
                if (G @ g < 0).any():
                    P, q = (G @ G.T).numpy() + 1e-3 * np.eye(index), (G @ g).numpy()
                    v = minimize(
                        lambda v, P=P, q=q: (v @ P @ v / 2 + q @ v, P @ v + q),
                        np.ones(index),
                        jac=True,
                        bounds=[(0.3, None)] * index,
                        options={"ftol": 0, "gtol": 1e-13},
                    ).x
                    g, projected = g + torch.from_numpy(v) @ G, projected + (v > 0.31).any()
            slow.weights = slow.weights - LR * g
    assert projected
    slow.assert_equal()


@SPLIT
def test_icarl(network):
    slow, exemplars = Slow(**network, method="icarl", buffer_size=13), {}
    feed = slow.run.feed

    def unit_features(samples):
        return F.normalize(features(slow.net, feed.train(torch.tensor(samples)).x))

    for index, (schedule, steps) in enumerate(zip(slow.schedules, slow.tasks, strict=True)):
        shown = np.concatenate([segment["new"].ravel() for segment in schedule.segments])
        assert sorted(shown) == sorted([*slow.run._samples(index), *chain(*exemplars.values())])
        old, seen, teacher = 2 * index, 2 * index + 2, copy.deepcopy(slow.net).eval()
        slow.net.train()
        for new, _ in steps:
            target = torch.cat([teacher(new.x).sigmoid()[:, :old], new.one_hot(10)[:, old:seen]], 1)
            descend(slow, lambda: F.binary_cross_entropy(slow.net(new.x)[:, :seen].sigmoid(), target))  # noqa: B023
        slow.net.eval()
        for label in range(old, seen):
            left, picks = [s for s in schedule.seen if feed.labels(s) == label], []
            mean = unit_features(left).mean(0)
            while left and len(picks) < 13 // seen:
                best = min(left, key=lambda s: (mean - unit_features([*picks, s]).mean(0)).norm())
                picks.append(left.pop(left.index(best)))
            exemplars[label] = picks
        exemplars = {label: picks[: 13 // seen] for label, picks in exemplars.items()}
    slow.assert_equal()
    assert slow.run.memory.samples.tolist() == list(chain(*exemplars.values()))
    means = F.normalize(torch.stack([unit_features(picks).mean(0) for picks in exemplars.values()]))
    batch = feed.test(0, torch.tensor(slow.run.tasks[0].test))
    nearest = torch.cdist(F.normalize(features(slow.net, batch.x)), means).argmin(1)
    assert (nearest == batch.y).double().mean().item() == pytest.approx(slow.run.matrix[-1][0])


@NETWORKS
def test_mir(network):
    slow = Slow(**network, method="mir", buffer_size=30, candidates=8, replay_batch=3)
    for index, steps in enumerate(slow.tasks):
        for new, old in steps:
            start, g = slow.weights, slow.cross_entropy(new)
            assert (old is not None) == bool(index)
            if old:
                assert len(old) == 8 and old.task.max() < index
                slow.net.eval()
                before = F.cross_entropy(slow.logits(old), old.y, reduction="none")
                slow.weights = start - LR * g
                harm = F.cross_entropy(slow.logits(old), old.y, reduction="none") - before
                slow.weights = start
                slow.net.train()
                g = g + slow.cross_entropy(old[harm.topk(3).indices])
            slow.weights = start - LR * g
    slow.assert_equal()


def test_scr_steps_down_the_contrastive_loss_of_two_views():
    [spec] = specs(**SPLIT_RESNET, method="scr", replay_batch=4, precision="float64", lr=LR, temperature=0.2)
    run = started(spec)
    segment = run.start_task().segments[1]
    module, projection = copy.deepcopy((run.net.module, run.net.own["projection"]))
    step, chunk = Step(run.method, run.net, run.state, run.feed), next(chunks([run], [[segment]], 1))
    inputs = step.load({key: tensor[0] for key, tensor in chunk.items()})
    step.take({name: {key: tensor[0] for key, tensor in group.items()} for name, group in inputs.items()})

    plain = run.feed.train(torch.cat([chunk[name][0, 0] for name in ("new", "old")]))
    augmented = torch.cat([inputs[name]["x"][0] for name in ("new", "old")])
    assert len(plain) == 14 and not torch.equal(plain.x, augmented)
    parameters, y = [*module.parameters(), *projection.parameters()], plain.y.tolist() * 2
    with torch.enable_grad():
        u = F.normalize(projection(torch.cat([features(module.train(), x) for x in (plain.x, augmented)])))
        odds, total = (u @ u.T / 0.2).exp(), 0
        for i in range(28):
            others = [a for a in range(28) if a != i]
            total -= (odds[i, [p for p in others if y[p] == y[i]]] / odds[i, others].sum()).log().mean()
        gradients = torch.autograd.grad(total / 28, parameters, materialize_grads=True)
    expected = torch.cat([(p - LR * g).flatten() for p, g in zip(parameters, gradients, strict=True)])
    torch.testing.assert_close(in_torchs_order(run), expected)
