"""One id, one result: whatever rule a plug-in breaks, a run does not depend on the rest of its sweep."""

import random

import pytest
from graph_emulator import emulated
from helpers import specs
from runs import rows

from raycl import plugins
from raycl.engine import pack

BASE = {"stream": "permuted", "dataset": "digits", "tasks": 2, "train_rows": 40, "test_rows": 50}
BASE |= {"hidden": "12x12", "precision": "float64", "method": "mine"}
HEAD = """
import functools, random

count, notes = [0], {}

@functools.cache
def first(key):
    return torch.rand(()).item()

@raycl.method("mine")
class Mine(raycl.method["er"]):
    alpha: float = 0.5
    beta: float = raycl.setting(default=0.5, help="", later=True)
    def loss(self, net, new, old, state):
        return self.scaled(super().loss(net, new, old, state), net, state)
    def scaled(self, loss, net, state):
        return self.alpha * loss
"""


def hook(signature, *lines):
    return f"    def {signature}:\n" + "".join(f"        {line}\n" for line in lines)


def scaled(*lines):
    return hook("scaled(self, loss, net, state)", *lines)


def at_start(*lines):
    return hook("start_task(self, net, task, state)", *lines)


def update(*lines):
    return hook("update(self, net, new, old, state)", *lines, "super().update(net, new, old, state)")


# What it does, and the words of the notice; or None if it may keep every shortcut.
BREAKERS = {
    "reads a later setting": (scaled("return self.beta * loss"), "`beta`"),
    "reads it through vars": (scaled("return vars(self)['beta'] * loss"), "later"),
    "reads it at the start": (at_start("net.weights.mul_(self.beta)"), "`beta`"),
    "assigns the rate at the start": (at_start("net.lr = net.lr * self.alpha"), None),
    "assigns the rate in a step": (update("net.lr = net.lr * 0.9"), None),
    "assigns a constant rate in a step": (update("net.lr = 0.05"), None),
    "assigns a state's tensor": (
        at_start("state['n'] = net.weights.new_ones(())")
        + update("state['n'] = state['n'] + 1")
        + scaled("return loss / state['n']"),
        None,
    ),
    "adds a key in a step": (
        update("state['n'] = state.get('n', net.weights.new_ones(())) + 1")
        + scaled("return loss / state['n']"),
        "comes or goes",
    ),
    "branches on a tensor": (scaled("return loss if loss > 2.2 else 2 * loss"), "cannot run in a batch"),
    "branches on a float": (scaled("return loss if self.alpha > 0.6 else 2 * loss"), "cannot run in a batch"),
    "counts in a global": (scaled("count[0] += 1", "return loss / count[0] ** 0.5"), "`count`"),
    "counts on the class": (
        "    calls = 0\n" + scaled("Mine.calls += 1", "return loss / self.calls**0.5"),
        "`Mine.calls`",
    ),
    "counts on the net": (
        scaled("net.calls = getattr(net, 'calls', 0) + 1", "return loss / net.calls**0.5"),
        "`net.calls`",
    ),
    "counts in a default": (
        hook("scaled(self, loss, net, state, seen=[])", "seen.append(1)", "return loss / len(seen) ** 0.5"),
        "outside `state`",
    ),
    "keeps a draw in a global": (
        at_start("notes['scale'] = task.rng.random()") + scaled("return loss * notes['scale']"),
        "`notes`",
    ),
    "keeps a draw in a cache": (scaled("return loss * first(0)"), "`first`|random"),
    "draws from torch": (scaled("return loss * torch.rand(())"), "random"),
    "draws from NumPy": (scaled("return loss * np.random.rand()"), "random"),
    "draws from Python": (scaled("return loss * random.random()"), "random"),
    "hooks gradients": (
        at_start("for p in net.module.parameters():", "    p.register_hook(lambda g: g * self.alpha)"),
        "changes more of the network",
    ),
    "hooks a layer": (
        at_start("net.head.register_forward_hook(lambda _, __, out: out * self.alpha)"),
        "changes more of the network",
    ),
    "freezes a layer": (at_start("net.head.requires_grad_(task.index == 0)"), "changes more of the network"),
    "aliases the weights": (
        at_start("state['same'] = net.weights.detach()") + scaled("return loss * state['same'].abs().max()"),
        "shares memory",
    ),
}


def weights_of(runs, monkeypatch, **options):
    """By run id. Weights show a difference that accuracies might not."""
    found, outcome = {}, pack._outcome

    def noting(run):
        found[run.spec.id] = run.net.weights.tolist()
        return outcome(run)

    with monkeypatch.context() as patch:
        patch.setattr(pack, "_outcome", noting)
        stored = rows(runs, **options)
    assert {row["status"] for row in stored} == {"done"}, stored[0].get("error")
    return found, stored


@pytest.mark.slow
@pytest.mark.parametrize("name", BREAKERS)
def test_a_run_does_not_depend_on_the_rest_of_its_sweep(name, plugin, monkeypatch, caplog):
    text, words = BREAKERS[name]
    plugins.load(plugin(HEAD + text))
    sweep = specs(2, **BASE, alpha=[0.5, 1], beta=[0.5, 1])
    rng = random.Random(name)
    watched = rng.sample(sweep, 2)
    alone = {spec.id: weights_of([spec], monkeypatch)[0][spec.id] for spec in watched}
    for options in ({}, {"batched": True}, {"device": "cuda"}):
        others = sweep if "device" in options else rng.sample(sweep, 4)
        runs = list({spec.id: spec for spec in [*others, *watched]}.values())
        rng.shuffle(runs)
        caplog.clear()
        with emulated():
            found, stored = weights_of(runs, monkeypatch, **options)
        for run_id, expected in alone.items():
            assert found[run_id] == pytest.approx(expected, abs=1e-9), options
    if words:
        [notice] = caplog.messages
        assert notice.startswith("mine.py: mine") and any(each in notice for each in words.split("|"))
    else:
        assert not caplog.messages and {row["engine"] for row in stored} == {"batched"}


def test_a_subclass_that_reads_a_later_setting_of_its_parents(plugin, monkeypatch, caplog):
    text = '@raycl.method("mine")\nclass Mine(raycl.method["ewc"]):\n' + hook(
        "loss(self, net, new, old, state)",
        "return F.cross_entropy(net.logits(new), new.y) + self.strength * 0.01 * net.weights.square().sum()",
    )
    plugins.load(plugin(text))
    weak, strong = specs(**BASE, strength=[0, 10])
    together, _ = weights_of([weak, strong], monkeypatch)
    assert together[strong.id] == weights_of([strong], monkeypatch)[0][strong.id] != together[weak.id]
    [notice] = caplog.messages
    assert "cannot share a first task, because it reads `strength`" in notice
