"""A user's name wins: for a part, and for a setting that raycl has added since."""

import pytest
from helpers import specs
from runs import MLP, rows, trained

import raycl
from raycl import plugins
from raycl.conformance import examine
from raycl.report.results import is_outdated
from raycl.sweep import load

LWF = '@raycl.method("LwF")\nclass Mine(raycl.Method):\n    alpha: float = 7.0\n'
RECIPE = """
@raycl.optimizer("sign")
class Sign(raycl.Optimizer):
    def step(self, weights, gradients, moments, lr):
        for piece, gradient in zip(weights, gradients):
            piece.sub_(lr * gradient.sign())

@raycl.transform("dim")
class Dim(raycl.Transform):
    least: float = 0.5
    def apply(self, x, uniform):
        return x * (self.least + (1 - self.least) * uniform)[:, :, None, None]
"""


def method_of(**sweep):
    return load({"base": {"stream": "der-split-mnist", "method": "lwf"}} | sweep).entries[0].cell


def test_a_plugin_replaces_a_built_in_in_its_own_sweep_only(plugin):
    before, file = method_of(), str(plugin(LWF))
    mine = method_of(plugins=[file])
    assert (mine.method.is_built_in(), mine.method.alpha, mine.optimizer.weight_decay) == (False, 7, 0)
    assert method_of().id == before.id != mine.id == method_of(plugins=[file]).id


def test_neither_of_two_namesakes_outdates_the_others_rows(plugin):
    [theirs], file = rows(specs(**MLP, method="lwf")), plugin(LWF)
    plugins.load(file)
    sweep = load({"plugins": [str(file)], "base": MLP | {"method": "lwf"}})
    [mine] = rows([raycl.spec.RunSpec(sweep.entries[0].cell, 0)])
    for _ in range(2):
        assert not any(is_outdated(row["settings"], row["revisions"]) for row in (mine, theirs))
        plugins.unload(file.resolve())


def test_derpps_first_revision_is_outdated_only_with_batch_norm():
    revisions = '{"method": 1, "network": 1, "training": 1}'
    assert is_outdated('{"method": "derpp", "network": "resnet18"}', revisions)
    assert not is_outdated('{"method": "derpp", "network": "mlp"}', revisions)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("momentum", 0.9),
        ("decay", 7.0),
        ("weight_decay", 0.3),
        ("updates", 3),
        ("augment", True),
        ("normalize", True),
    ],
)
def test_a_plugins_own_setting_keeps_its_key(plugin, key, value):
    kind = type(value)
    plugins.load(
        plugin(f'@raycl.method("mine")\nclass Mine(raycl.Method):\n    {key}: {kind.__name__} = {kind()}')
    )
    run = trained(**MLP, method="mine", **{key: value})
    assert getattr(run.method, key) == run.cell.active_settings[key] == value
    assert run.net.weights.equal(trained(**MLP, method="finetune").net.weights)
    assert specs(**MLP, method="mine")[0].cell.active_settings[key] == kind()


@pytest.mark.parametrize(("key", "values"), [("momentum", [0.5, 0.9]), ("augment", [True, False])])
def test_a_plugins_own_setting_leaves_the_baselines_beside_it_alone(plugin, key, values):
    kind = type(values[0])
    plugins.load(
        plugin(f'@raycl.method("mine")\nclass Mine(raycl.Method):\n    {key}: {kind.__name__} = {kind()}')
    )
    found = specs(**MLP, method=["finetune", "mine"], **{key: values})
    baselines, mine = found[:2], found[2:]
    assert {spec.id for spec in baselines} == {specs(**MLP, method="finetune")[0].id}
    assert [getattr(spec.cell.method, key) for spec in mine] == values
    with pytest.raises(raycl.InputError, match="in this sweep it is a plug-in's"):
        load({"base": MLP, "runs": [{"method": "mine"}, {"method": "er", key: values[0]}]})


def test_a_plugin_cannot_take_a_setting_that_the_stream_needs(plugin):
    plugins.load(plugin('@raycl.method("mine")\nclass Mine(raycl.Method):\n    width: int = 3'))
    with pytest.raises(raycl.InputError, match="width: der-split-cifar10 needs raycl's setting"):
        specs(stream="der-split-cifar10", method="mine")


def test_a_users_optimizer_and_transform_pass_the_battery_and_are_batched(plugin):
    plugins.load(plugin(RECIPE))
    for kind, part in (("optimizer", raycl.optimizer["sign"]), ("augment", raycl.transform["dim"])):
        assert "FAILED" not in {finding.verdict for finding in examine(kind, part)}
    pack = specs(2, **MLP, method="er", optimizer="sign", augment="dim", schedule="cosine")
    assert [row["batch_runs"] for row in rows(pack, batched=True)] == [2, 2]


def test_a_writer_whose_write_would_be_skipped_is_refused(plugin):
    plugins.load(
        plugin('@raycl.writer("mine")\nclass Mine(raycl.writer["class-balanced"]):\n    def write(self): ...')
    )
    with pytest.raises(raycl.InputError, match=r"write_after: .* would never run"):
        specs(**MLP, method="derpp", writer="mine")
