"""`raycl check` catches a planted fault of each kind that it names."""

import pytest
from helpers import cli

from raycl.conformance import components, examine
from raycl.conformance.checks import CHECKS
from raycl.errors import InputError

METHOD = '@raycl.method("mine")\nclass Mine(raycl.Method):\n'
LOSS = "    def loss(self, net, new, old, state):\n        loss = F.cross_entropy(net.logits(new), new.y)\n"

# The check, the plug-in, and a word of the advice.
FAULTS = [
    (
        "capacity respected",
        '@raycl.writer("mine")\nclass Mine(raycl.Writer):\n    def write(self, memory, offer, rng):\n'
        "        return memory.replace(samples=np.concatenate([memory.samples, offer.samples[:3]]))",
        "at most memory.capacity",
    ),
    (
        "same seed, same result",
        METHOD + LOSS + "        return loss * np.random.default_rng().random()",
        "`rng`",
    ),
    (
        "scoring changes nothing",
        METHOD + "    def predict(self, net, batch, state):\n        net.weights.mul_(0.99)\n"
        "        return net.logits(batch)",
        "only read",
    ),
    ("every setting has an effect", METHOD + "    alpha: float = 0.1\n", "self.alpha"),
    (
        "later settings spare the first task",
        METHOD
        + '    alpha: float = raycl.setting(default=1.0, help="", later=True)\n'
        + LOSS
        + "        return self.alpha * loss",
        "later=True",
    ),
    ("batched equals alone", METHOD + LOSS + "        return loss if loss > 1 else 2 * loss", "torch.where"),
    (
        "batched equals alone",
        METHOD
        + "    def start_task(self, net, task, state):\n        type(self).scale = task.rng.random()\n"
        + LOSS
        + "        return loss * self.scale",
        "keep what changes in `state`",
    ),
    (
        "resumed equals undisturbed",
        "anchors = {}\n" + METHOD + "    packable = False\n    def end_task(self, net, task, state):\n"
        "        if task.index:\n            net.weights.add_(anchors['last']).div_(2)\n"
        "        anchors['last'] = net.weights.clone()",
        "not in globals",
    ),
]


def failures(path):
    [(kind, part)] = components(str(path))
    return {finding.check: finding.detail for finding in examine(kind, part) if finding.verdict == "FAILED"}


def test_every_check_has_a_planted_fault():
    assert {check for check, _, _ in FAULTS} == set(CHECKS)


@pytest.mark.parametrize(("check", "text", "advice"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_planted_fault_is_caught(plugin, check, text, advice):
    found = failures(plugin(text))
    assert next(iter(found)) == check
    assert advice in found[check]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (METHOD + LOSS + "        return loss[None]", "mine.py: mine: loss must give a tensor of one number"),
        (METHOD + LOSS, "but gave NoneType"),
        (METHOD + LOSS + "        return loss + undefined", "mine.py:7: NameError"),
        (
            METHOD + "    def predict(self, net, batch, state):\n        return batch.y",
            "predict must give a tensor of shape (20, 10)",
        ),
        (
            METHOD + "    def end_task(self, net, task, state):\n        state['old'] = net.module",
            "state holds tensors only",
        ),
        (
            '@raycl.network("mine")\nclass Mine(raycl.Network):\n    flat = True\n'
            "    def build(self, shape, outputs, rng):\n        return torch.nn.Linear(np.prod(shape), 77)",
            "mine.py: mine: its module must give a tensor of shape (2, 10), but gave shape (2, 77)",
        ),
        (
            '@raycl.writer("mine")\nclass Mine(raycl.Writer):\n    def write(self, memory, offer, rng):\n'
            "        return memory.replace(samples=-np.ones(1))",
            "values from memory.samples and offer.samples",
        ),
    ],
)
def test_a_broken_contract_is_named_once(plugin, text, message):
    [detail] = failures(plugin(text)).values()
    assert message in detail


def test_a_file_with_nothing_in_it_and_a_wrong_name(plugin):
    with pytest.raises(InputError, match="adds nothing"):
        components(str(plugin("")))
    with pytest.raises(InputError, match="Did you mean 'derpp'"):
        components("derp")


def test_a_failure_exits_with_1(plugin):
    done = cli("check", plugin(FAULTS[3][1]))
    assert done.returncode == 1
    assert "FAILED  every setting has an effect: alpha" in done.stdout


@pytest.mark.parametrize(
    "body",
    [
        """
    def start_task(self, net, task, state):
        net.lr = 0.01 / (1 + task.index)
        state["older"] = state["last"].clone() if task.index else torch.zeros_like(net.weights)
        state["newer"] = torch.zeros_like(net.weights)

    def update(self, net, new, old, state):
        gradient = net.gradient(lambda: self.loss(net, new, old, state))
        net.step(gradient + state["older"])
        state["newer"], state["older"] = gradient, state["newer"]

    def end_task(self, net, task, state):
        state["last"] = state.pop("newer")
""",
        """
    def start_task(self, net, task, state):
        state["newer"], state["older"] = torch.zeros_like(net.weights), torch.zeros_like(net.weights)

    def update(self, net, new, old, state):
        gradient = net.gradient(lambda: self.loss(net, new, old, state))
        net.step(gradient + state["older"])
        state["newer"], state["older"] = gradient, state["newer"]
""",
    ],
    ids=["its own rate, and state from the last task", "state that moves between keys"],
)
def test_a_valid_method_passes(plugin, body):
    assert not failures(plugin(METHOD + body))
