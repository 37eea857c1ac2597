"""Each method against its formula, written slowly: plain modules and autograd, in float64.

Only the rows of each step come from the engine.
"""

import copy

import pytest
import torch
import torch.nn.functional as F
from runs import MLP, RESNET, in_torchs_order, trained
from slow_way import LR, NETWORKS, ONE_HEAD, Slow
from torch.nn.utils import parameters_to_vector

from raycl.seeding import generator


def min_max(values):
    return (values - values.min()) / (values.max() - values.min())


@NETWORKS
@pytest.mark.parametrize("method", ["finetune", "er"])
def test_finetune_and_er(network, method):
    slow = Slow(**network, method=method)
    assert all(old is None for _, old in slow.tasks[0])
    for new, old in (step for task in slow.tasks for step in task):
        slow.weights -= LR * slow.cross_entropy(new + old)
    slow.assert_equal()


def test_er_with_copies():
    slow = Slow(**ONE_HEAD, method="er", reinjections=2)
    for new, old in (step for task in slow.tasks for step in task):
        slow.weights -= LR * slow.cross_entropy(new + old + old + old)
    slow.assert_equal()


@pytest.mark.parametrize(
    "network", [ONE_HEAD, RESNET | {"train_rows": 63, "replay_batch": 3}], ids=["mlp", "resnet18"]
)
def test_agem(network):
    slow, projected = Slow(**network, method="agem"), 0
    for new, old in (step for task in slow.tasks for step in task):
        r = slow.cross_entropy(old) if old else None
        g = slow.cross_entropy(new)
        if r is not None and g @ r < 0:
            g, projected = g - (g @ r) / (r @ r) * r, projected + 1
        slow.weights -= LR * g
    assert projected
    slow.assert_equal()


# BatchNorm on one row is chaotic: thirty such steps take a difference of 1e-15 to 1e-2.
@pytest.mark.parametrize("network", [MLP, RESNET | {"replay_batch": 2}], ids=["mlp", "resnet18"])
def test_mer(network):
    slow = Slow(**network, method="mer", speed=3, gamma=0.2)
    for new, old in (step for task in slow.tasks for step in task):
        start = slow.weights
        for row in range(len(old) if old else 0):
            slow.weights -= LR * slow.cross_entropy(old[row : row + 1])
        slow.weights -= 3 * LR * slow.cross_entropy(new)
        slow.weights = start + 0.2 * (slow.weights - start)
    slow.assert_equal()


def penalty(slow, strength, importance, anchor):
    if anchor is None:
        return 0
    return slow.gradient(
        lambda: strength * (importance * (parameters_to_vector(slow.net.parameters()) - anchor) ** 2).sum()
    )


@NETWORKS
def test_ewc(network):
    slow = Slow(**network, method="ewc", strength=5, fisher_every=2)
    fisher, importance, anchor = 0, None, None
    for task in slow.tasks:
        total = 0
        for number, (new, _) in enumerate(task, start=1):
            g = slow.cross_entropy(new)
            total += g**2
            slow.weights -= LR * (g + penalty(slow, 5, importance, anchor))
            if number % 2 == 0 or number == len(task):
                fisher, total = 0.1 * fisher + 0.9 * total / 2, 0
        importance, anchor = min_max(fisher), slow.weights
    slow.assert_equal()


@NETWORKS
def test_mas(network):
    slow = Slow(**network, method="mas", strength=0.5)
    importance, anchor = None, None
    for task in slow.tasks:
        slow.net.train()
        for new, _ in task:
            slow.weights -= LR * (slow.cross_entropy(new) + penalty(slow, 0.5, importance, anchor))
        slow.net.eval()
        sizes = [
            slow.gradient(lambda b=b: (slow.net(b.x)[... if b.head is None else b.head] ** 2).sum())
            for b, _ in task
        ]
        importance, anchor = sum(g.abs() for g in sizes) / sum(len(new) for new, _ in task), slow.weights
    slow.assert_equal()


@NETWORKS
def test_rwalk(network):
    slow = Slow(**network, method="rwalk", strength=2, fisher_every=2)
    fisher, score, importance, anchor = 0, 0, None, None
    for index, task in enumerate(slow.tasks):
        total, small, big, mark = 0, 0, 0, slow.weights
        for number, (new, _) in enumerate(task, start=1):
            g, before = slow.cross_entropy(new), slow.weights
            total += g**2
            slow.weights -= LR * (g + penalty(slow, 2, importance, anchor))
            small += -g * (slow.weights - before)
            if number % 2 == 0 or number == len(task):
                big += F.relu(small / (0.001 + fisher * (slow.weights - mark) ** 2))
                fisher, small, mark = 0.1 * fisher + 0.9 * total / 2, 0, slow.weights
        score = 1.5 * score + 0.5 * big * (2 if index == 0 else 1)
        importance, anchor = min_max(fisher) + min_max(score), slow.weights
    slow.assert_equal()
    torch.testing.assert_close(
        in_torchs_order(slow.run, slow.run.state["importance"]), importance, rtol=1e-6, atol=1e-8
    )


@pytest.mark.parametrize("method", ["ewc", "mas", "rwalk"])
def test_no_strength_is_finetune(method):
    settings = MLP | {"precision": "float64", "lr": 0.1}
    free, plain = trained(**settings, method=method, strength=0), trained(**settings, method="finetune")
    torch.testing.assert_close(free.net.weights, plain.net.weights, rtol=0, atol=1e-12)
    assert free.matrix == plain.matrix


@NETWORKS
def test_single_task(network):
    slow = Slow(**network, method="single-task")
    slow.net = slow.run.new_module(len(slow.tasks) - 1).double()
    for new, _ in slow.tasks[-1]:
        slow.weights -= LR * slow.cross_entropy(new)
    slow.assert_equal()


@NETWORKS
def test_multi_task(network):
    slow = Slow(**network, method="multi-task")
    [task] = slow.tasks
    assert len(set(task[0][0].task.tolist())) > 1
    assert [len(row) for row in slow.run.matrix] == [len(slow.run.tasks)]
    for new, _ in task:
        slow.weights -= LR * slow.cross_entropy(new.replace(head=None))
    slow.assert_equal()


def test_er_ace():
    slow = Slow(**ONE_HEAD, method="er-ace", buffer_size=15)
    for index, task in enumerate(slow.tasks):
        low, high = 2 * index, 2 * index + 2
        for new, old in task:
            g = slow.gradient(lambda b=new, c=low: F.cross_entropy(slow.net(b.x)[:, c : c + 2], b.y - c))
            if old:
                g += slow.gradient(lambda b=old, c=high: F.cross_entropy(slow.net(b.x)[:, :c], b.y))
            slow.weights -= LR * g
    slow.assert_equal()


@pytest.mark.parametrize("write_after", ["step", "task"])
def test_derpp(write_after):
    slow = Slow(**ONE_HEAD, method="derpp", buffer_size=15, alpha=0.3, beta=0.7, write_after=write_after)
    stored = {}
    for task in slow.tasks:
        for new, old in task:
            if write_after == "step":
                stored |= {x.numpy().tobytes(): z for x, z in zip(new.x, slow.net(new.x), strict=True)}
            g = slow.cross_entropy(new)
            if old:
                first, second = old[: len(old) // 2], old[len(old) // 2 :]
                then = torch.stack([stored[x.numpy().tobytes()] for x in first.x])
                g += 0.3 * slow.gradient(lambda b=first, z=then: F.mse_loss(slow.net(b.x), z))
                g += 0.7 * slow.cross_entropy(second)
            slow.weights -= LR * g
        if write_after == "task":
            stored |= {
                x.numpy().tobytes(): z for new, _ in task for x, z in zip(new.x, slow.net(new.x), strict=True)
            }
    assert not torch.equal(first.x, second.x)
    slow.assert_equal()


def test_gdumb():
    slow = Slow(**ONE_HEAD, method="gdumb", buffer_size=12, memory_epochs=3)
    memory = slow.run.feed.train(torch.tensor(slow.run.memory.samples))
    assert memory.y.bincount().tolist() == [2] * 6
    shown = torch.cat([new.x for new, _ in slow.tasks[-1]])
    assert sorted(shown.tolist()) == sorted(memory.x.tolist() * 3)
    slow.net = slow.run.new_module(2).double()
    for new, old in slow.tasks[-1]:
        assert old is None
        slow.weights -= LR * slow.cross_entropy(new)
    slow.assert_equal()


@pytest.mark.parametrize("method", ["combined-replay", "ahb", "ahbn", "icarl-fc"])
def test_combined_replay_and_its_baselines(method):
    """The paper's algorithm: each step alone, real copies, probabilities, and torch's own Adam."""
    noisy = method in ("combined-replay", "ahbn")
    settings = ONE_HEAD | {"stream": "split-mnist", "epochs": 2, "reinjections": 2, "lr": 0.003}
    slow = Slow(**settings, method=method, **{"noise": 0.2} if noisy else {})
    adam = torch.optim.Adam(slow.net.parameters(), lr=0.003)

    def truth(batch):
        label = F.one_hot(batch.y, 10).double()
        return label if method == "icarl-fc" else torch.cat([batch.x, label], 1)

    for number, task in enumerate(slow.tasks):
        teacher, rng = copy.deepcopy(slow.net), generator(0, "noise", number)
        for new, old in task:
            inputs, targets = [new.x], [truth(new)]
            x = old and old.x + (
                0.2 * torch.tensor(rng.standard_normal(old.x.shape, "float32")).double() if noisy else 0
            )
            for _ in range(3 if old else 0):
                inputs.append(x)
                targets.append(truth(old) if method.startswith("ahb") else teacher(x).sigmoid())
                if method == "combined-replay":
                    x = targets[-1][:, :64]
            with torch.enable_grad():
                adam.zero_grad()
                F.binary_cross_entropy(slow.net(torch.cat(inputs)).sigmoid(), torch.cat(targets)).backward()
            adam.step()
    slow.assert_equal()
