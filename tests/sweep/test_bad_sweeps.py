"""Bad sweeps and options: exit 2, one message with the key and the cause, and nothing started or stored."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from command import raycl, refusal
from helpers import cli

from raycl import plugins
from raycl.store.schema import SCHEMA
from raycl.sweep.settings import RESERVED

BASE = "base: {stream: split, dataset: digits}\n"
GOOD = BASE + "runs: [{method: [er, finetune]}]"
TUNED = "base: {stream: permuted-mnist}\nruns:\n- {method: er, %s}"


def block(text):
    return f"{BASE}runs:\n  - {{{text}}}\n"


# A file, options, and what the message says.
BAD = [
    (block("method: er, epoch: 2"), "", "s.yaml:3: unknown key 'epoch'. Did you mean 'epochs'?"),
    (block("method: gdumb, epochs: [1, 5]"), "", "epochs"),
    (block("method: agme"), "", "s.yaml:3: unknown method 'agme'. Did you mean 'agem'?"),
    (block("method: er, writer: resevoir"), "", "unknown writer 'resevoir'. Did you mean 'reservoir'?"),
    ("base: {stream: permutd-mnist, method: er}", "", "Did you mean 'permuted-mnist'?"),
    ("base: {stream: split, method: er, dataset: digts}", "", "Did you mean 'digits'?"),
    ("base: {stream: split, method: er, dataset: ~nobody-here/x}", "", "s.yaml:1: dataset: "),
    (f"base: {{stream: split, method: er, dataset: {'x' * 300}}}", "", "s.yaml:1: dataset: "),
    (block("lr: 0.1"), "", "s.yaml:3: method is not set"),
    (block("method: er, lr: fast"), "", "s.yaml:3: lr: 'fast' is not valid: should be a valid number"),
    (block("method: er, lr: .nan"), "", "lr: '.nan' is not valid"),
    (block("method: er, lr: inf"), "", "lr: 'inf' is not valid: should be a finite number"),
    (block("method: er, lr: "), "", "lr: it has no value"),
    (block("method: er, epochs: 1.5"), "", "epochs: '1.5' is not valid: should be a valid integer"),
    (block("method: er, epochs: true"), "", "epochs: 'true' is not valid"),
    (block("method: er, lr: {low: 1}"), "", "lr: expected a single value"),
    (block("method: er, hidden: 64-64"), "", "hidden: '64-64' is not valid: expected widths"),
    (block("method: er, hidden: [64, 64]"), "", "hidden: a list is an axis. For layers, write 64x64"),
    (block("method: er, hidden: 99999x99999"), "", "weights, and the limit is 1,000,000,000"),
    (block("method: er, buffer_size: -5"), "", "buffer_size: '-5' is not valid: should be greater than"),
    (block("method: er, per_class: 0"), "", "per_class: '0' is not valid"),
    (block("method: er, per_class: 1, buffer_size: 10"), "", "give this or buffer_size, not both"),
    (block("method: er, writer: ring, buffer_size: 15"), "", "needs a multiple of 10, not 15"),
    (block("method: []"), "", "s.yaml:3: method: the list is empty"),
    (BASE + "runs: []", "", "runs: the list is empty"),
    (BASE + "runs: [er]", "", "runs: expected keys and values"),
    (BASE + "runs:\n- method: er, agem", "", "Several values go in brackets"),
    (BASE + "runs:\n- method: er\n  lr: 0,1", "", "a number has no commas"),
    (block("method:er"), "", "with a space after the colon"),
    (block("method: er, lr: 1, LR: 2"), "", "s.yaml:3: lr: this key is repeated"),
    (BASE + GOOD, "", "s.yaml:2: base: this key is repeated"),
    (block("method: er, seeds: 3"), "", "'seeds'. It belongs at the top"),
    ("lr: 0.1\n" + GOOD, "", "'lr'. It belongs under base"),
    ("seeds: 0\n" + GOOD, "", "seeds: '0' is not valid"),
    ("seeds: [1, -1]\n" + GOOD, "", "seeds: '-1' is not valid"),
    ("seeds: 0-4\n" + GOOD, "", "or a list of seeds"),
    ("plugins: [absent.py]\n" + GOOD, "", "s.yaml:1: plugins: "),
    ("name: x", "", "a sweep needs at least one block of runs"),
    ("# nothing", "", "s.yaml: the file is empty"),
    ("base: {stream: split", "", "s.yaml:1: this is not valid YAML"),
    ('{\n// digits\n"base": {"stream": "split"}\n}', "", "remove the line that starts with //"),
    ("base: " + "[" * 600, "", "this is not valid YAML"),
    ("base: {stream: \x00}", "", "this is not valid YAML"),
    # Settings that no run uses.
    (block("method: er, noise: 0.1"), "", "s.yaml:3: noise: no run uses this setting: er does not use it"),
    (block("method: finetune, writer: ring"), "", "writer: no run uses this setting: finetune has no memory"),
    ("base: {stream: split, method: ewc, per_class: 1}", "", "per_class: no run uses this setting: ewc has"),
    (block("method: ncm, lr: 0.1"), "", "lr: no run uses this setting: ncm"),
    (block("method: er, beta1: 0.5"), "", "beta1: no run uses"),
    (block("method: er, resize: 64"), "", "resize: no run uses this setting: it needs features: resnet50"),
    (block("method: er, noise: 0.1"), "--set writer=ring", "s.yaml:3: noise: no run uses"),
    (GOOD, "--set optimizer=adam --set noise=0.1", "--set: noise: no run uses"),
    (GOOD, "--set method=finetune --set writer=ring", "--set: writer: no run uses"),
    (GOOD, "--where method=finetune --set writer=ring", "finetune has no memory"),
    # Parts that do not go together.
    (block("method: er, tasks: 6"), "", "s.yaml:3: tasks: split has only 5 on this data, not 6"),
    ("base: {stream: permuted-mnist, method: er}", "--set tasks=21", "only 20 on this data, not 21"),
    ("base: {stream: split-cifar100, method: er, dataset: digits}", "", "10 classes leave split-cifar100"),
    (block("method: er, phase: tuning"), "", "phase: split has no tuning tasks"),
    (block("method: er, network: resnet18"), "", "needs images over 8 pixels wide"),
    ("base: {stream: split-cifar100, method: ahb}", "", "reconstructs its input"),
    ("base: {stream: split, method: er, dataset: mnist+cifar10}", "", "its parts differ in shape"),
    (block("method: er, features: resnet50, weights: absent.pt"), "", "s.yaml:3: weights: "),
    (block("method: er, tune: {lr: [0.1, 1]}"), "", "tune: split has no tuning tasks"),
    (TUNED % "tune: {score_on: [test]}", "", "score_on: tune cannot choose"),
    (TUNED % "lr: 0.1, tune: {lr: [0.1, 1]}", "", "lr: the block sets this"),
    (TUNED % "tune: {strength: [1, 2]}", "", "strength: no run uses"),
    (TUNED % "tune: {buffer_size: [30]}", "", "needs a multiple of 200, not 30"),
    (TUNED % "tune: {lr: [0.1, 1]}", "--where lr=0.1", "--where: lr is for tune to choose"),
    # Options.
    (GOOD, "--set lr", "--set: expected KEY=VALUE"),
    (GOOD, "--set lr=-1", "--set: lr: '-1' is not valid"),
    (GOOD, "--set lr=0.1,0.2", "--set takes one value"),
    (GOOD, "--set lr=0.1 --set LR=0.2", "--set: lr is given twice"),
    (GOOD, "--set seeds=2", "Use --seeds N"),
    (GOOD, "--seeds 0", "--seeds: seeds: '0' is not valid"),
    (GOOD, "--where metod=er", "--where: unknown key 'metod'. Did you mean 'method'?"),
    (GOOD, "--where method=er,agem", "method=agem matches no run. The selected runs have: er, finetune"),
    (GOOD, "--where seed=1", "seed=1 matches no run"),
    (GOOD, "--where noise=1", "no such setting"),
    # Limits.
    ("seeds: 600000\n" + GOOD, "", "1,200,000 runs, and the limit is 1,000,000"),
    (GOOD + "\n#" + "x" * 2**18, "", "at most 256 KiB"),
]


@pytest.mark.parametrize(("text", "options", "message"), BAD, ids=[case[2] for case in BAD])
def test_a_bad_sweep_is_refused(text, options, message):
    Path("s.yaml").write_text(text)
    assert message in refusal(f"run s.yaml --address none {options}")
    assert [path.name for path in Path().iterdir()] == ["s.yaml"]


def test_refusing_planning_and_help_load_neither_torch_nor_ray():
    lines = ["--help", "run --help", "list", "data list", "run per-all --dry-run", "status cr-all"]
    statuses = [0] * len(lines) + [2] * len(BAD)
    for number, (text, options, _) in enumerate(BAD):
        Path(f"{number}.yaml").write_text(text)
        lines.append(f"run {number}.yaml {options}")
    script = (
        "import json, sys; from command import raycl;"
        "statuses = [raycl(line).status for line in json.load(sys.stdin)];"
        "print(json.dumps([statuses, sorted({'torch', 'ray'} & set(sys.modules))]))"
    )
    script = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); {script}"
    done = subprocess.run(
        [sys.executable, "-c", script], input=json.dumps(lines), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [statuses, []]
    assert not Path("raycl-results").exists()


def test_a_sweep_that_is_not_there():
    assert "Did you mean 'per-table3'?" in refusal("run per_table3")
    assert "is not a file or a shipped sweep" in refusal("run ~nobody-here/s.yaml")
    assert "is not a file or a shipped sweep" in refusal("run .")


def test_a_file_that_is_not_utf8():
    Path("s.yaml").write_text(GOOD, "utf-16")
    assert "s.yaml: it is not UTF-8 text" in refusal("run s.yaml")


def test_a_vast_grid_and_a_bomb_of_aliases_are_refused_at_once():
    axis = list(range(1, 1001))
    vast = block(f"method: er, epochs: {axis}, batch_size: {axis}, lr: {axis}")
    repeated = f"{BASE}runs: [&a {{method: er, lr: {axis}}}{', *a' * 5000}]"
    merges = "".join(f"- &m{n + 1} {{<<: [*m{n}, *m{n}]}}\n" for n in range(60))
    bomb = f"{BASE}runs:\n- &m0 {{method: er, <<: *m0, noise: 1}}\n{merges}"
    for text, message in [(vast, "the limit is"), (repeated, "the limit is"), (bomb, "no run uses")]:
        Path("s.yaml").write_text(text)
        start = time.process_time()
        assert message in refusal("run s.yaml")
        assert time.process_time() - start < 3


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("hidden: int = 3", "hidden: it is a setting of the method mine, and a setting of the network mlp"),
        ("lr: float = 1", "lr: it is a setting of the method mine, and a setting of the training loop"),
        ("tasks: int = 1", "tasks: it is a setting of the stream split, and a setting of the method mine"),
        ("seed: int = 1", "seed: it is a name that raycl's sweeps or results use"),
        ("accuracy: float = 1", "accuracy: it is a name that raycl's sweeps or results use"),
        ("writer: str = 'a'", "writer: it is a key of every sweep"),
        ("weight: float", "weight: this setting of the method mine has no default"),
    ],
)
def test_a_plug_in_setting_that_cannot_be_a_key(field, message):
    file = Path("mine.py").resolve()
    file.write_text(f"import raycl\n@raycl.method('mine')\nclass Mine(raycl.Method):\n    {field}\n")
    Path("s.yaml").write_text("plugins: mine.py\n" + block("method: mine"))
    try:
        assert message in refusal("run s.yaml --address none")
    finally:
        plugins.unload(file)


def test_every_column_of_a_store_is_reserved():
    assert set(SCHEMA.names) <= RESERVED


def test_a_refused_sweep_leaves_a_store_as_it_was():
    Path("s.yaml").write_text(block("method: ncm"))
    assert raycl("run s.yaml --address none").status == 0

    def contents():
        return {path: path.read_bytes() for path in Path("raycl-results").rglob("*") if path.is_file()}

    before = contents()
    refusal("run s.yaml --address none --set tasks=9")
    assert before and contents() == before


@pytest.fixture
def no_ray_may_start(monkeypatch):
    import ray

    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))


@pytest.mark.usefixtures("no_ray_may_start")
def test_an_unwritable_store():
    Path("file").write_text("mine")
    assert "--store" in refusal("run quickstart --store file/results")
    assert "--store" in refusal("run quickstart --store file")
    assert Path("file").read_text() == "mine"


@pytest.mark.usefixtures("no_ray_may_start")
def test_cuda_with_no_gpu():
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    assert "--device: cuda was asked for" in refusal("run quickstart --device cuda")
    assert not Path("raycl-results").exists()


def test_data_that_cannot_be_downloaded(tmp_path):
    """Every request goes to a proxy on a port of this machine that nothing listens on."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        env = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        env |= {"RAYCL_HOME": str(tmp_path / "home"), "RAY_TMPDIR": str(tmp_path / "ray")}
        done = cli("run", "per-table3", env=env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert "mnist could not be downloaded" in done.stderr and "refused" in done.stderr
    assert "raycl data import mnist PATH" in done.stderr
    assert not list(tmp_path.iterdir())
