"""Whole searches, with real runs."""

import json
import re
import shlex
import signal
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, cli
from PIL import Image

import raycl
from raycl.data import catalog, official
from raycl.store import Store

# It goes wrong as the environment says, which is no part of a run's id.
FRAGILE = """
    import os, signal
    import raycl

    @raycl.method("fragile")
    class Fragile(raycl.Method):
        replays = True
        depth: int = 1

        def start_task(self, net, task, state):
            if (after := os.environ.get("KILL_AFTER")) and len(raycl.results()) == int(after):
                os.kill(os.getpid(), signal.SIGKILL)
            if str(self.depth) in os.environ.get("FAIL_AT", ""):
                raise RuntimeError("too deep")
"""


def saved(document, path="s.yaml"):
    Path(path).write_text(json.dumps(document))
    return path


def validation(result):
    rows = [row for row in result.runs.to_pylist() if row["score_on"] == "validation"]
    return [(row["lr"], row["replay_batch"], row["seed"], row["accuracy"]) for row in rows]


def digits_file(name, change=lambda arrays: arrays):
    np.savez(name, **change(catalog.load(official.OFFICIAL["digits"]))._asdict())
    return name


def test_scrambled_test_labels_leave_every_choice_unchanged(sweep, here):
    shuffle = np.random.default_rng(0).permutation
    files = digits_file("a.npz"), digits_file("b.npz", lambda a: a._replace(y_test=shuffle(a.y_test)))
    clean, scrambled = (here(sweep(base={"dataset": file}, seeds=5)) for file in files)
    assert not set(clean.runs["run_id"].to_pylist()) & set(scrambled.runs["run_id"].to_pylist())
    assert validation(clean) == validation(scrambled) and len(validation(clean)) == 12 + 4 * 2 + 2 * 2
    assert clean.outcomes[0].winner == scrambled.outcomes[0].winner
    assert clean.outcomes[0].gain != scrambled.outcomes[0].gain


@pytest.mark.slow
def test_on_ray_a_search_sees_no_test_rows_and_chooses_as_it_does_here(sweep, here, plugin, tmp_path):
    spy = plugin(f"""
        import raycl
        from raycl.streams.general import Split

        @raycl.stream("spied")
        class Spied(Split):
            def build(self, source, arrays, seed):
                white = any((x == 255).all((1, 2, 3)).any() for x in (arrays.x_train, arrays.x_test))
                with open({str(tmp_path / "seen")!r}, "a") as file:
                    print(self.score_on, white, file=file)
                return super().build(source, arrays, seed)
    """)
    white = digits_file("white.npz", lambda a: a._replace(x_test=np.full_like(a.x_test, 255)))
    document = sweep(base={"stream": "spied", "dataset": white}, samples=10, plugins=spy)
    done = cli("search", saved(document), "--store", "ray")
    assert done.returncode == 0, done.stderr
    assert set(Path("seen").read_text().splitlines()) == {"validation False", "test True"}
    assert validation(here(document, store="ray")) == validation(here(document))

    # Finished, it needs neither Ray nor torch to say so again.
    Path("s-best.yaml").unlink()
    again = cli("search", "s.yaml", "--store", "ray", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert again.stdout == done.stdout and Path("s-best.yaml").exists()
    assert not {line.split("|")[-1].strip() for line in again.stderr.splitlines()} & {"ray", "torch"}


@pytest.mark.slow
def test_killed_and_resumed_equals_undisturbed(sweep, here, plugin):
    file = saved(sweep(base={"method": "fragile"}, samples=4, seeds=3, plugins=plugin(FRAGILE)))
    killed = cli("search", file, "--address", "none", "--samples", 20, env={"KILL_AFTER": "10"})
    assert killed.returncode == -signal.SIGKILL and len(Store().table()) == 10
    before = Store().table().select(["run_id", "finished_at"]).to_pylist()

    resumed, undisturbed = here(file), here(file, samples=20, store="other")
    assert len(resumed.outcomes[0].candidates) == 20
    assert resumed.outcomes == undisturbed.outcomes and validation(resumed) == validation(undisturbed)
    after = Store().table().select(["run_id", "finished_at"]).to_pylist()
    assert all(row in after for row in before) and len(after) == len(undisturbed.runs)


def test_a_raised_budget_keeps_the_history_and_is_kept(sweep, here, caplog):
    def tried(document, **options):
        return here(document, **options).outcomes[0].candidates

    first, raised = tried(sweep(samples=11)), tried(sweep(samples=11), samples=18)
    assert (len(first), len(raised)) == (11, 18) and raised[:11] == first
    assert tried(sweep(samples=11)) == raised == tried(sweep(samples=18), store="other")
    assert tried(sweep(samples=11), samples=3) == raised and "keeps them all" in caplog.text
    assert len(tried(sweep(samples=19))) == 19


def test_the_history_outranks_the_sampler_and_a_damaged_one_is_rebuilt(sweep, here, caplog):
    first = here(sweep(samples=10))
    [history] = Path("raycl-results/searches").iterdir()
    kept = json.loads(history.read_text())
    kept["candidates"][9] = {"lr": 0.125, "replay_batch": 7}  # as another version of Optuna might propose
    history.write_text(json.dumps(kept))
    assert here(sweep(samples=10)).outcomes[0].candidates == kept["candidates"]
    history.write_text('{"candid')
    assert here(sweep(samples=10)).outcomes == first.outcomes and "damaged" in caplog.text


@pytest.mark.parametrize(("recorded", "named"), [(["3.0.1"], "Optuna 3.0.1"), (None, "was not recorded")])
def test_going_on_under_another_optuna_is_said_once_and_recorded(sweep, here, caplog, recorded, named):
    here(sweep(samples=2))
    here(sweep(samples=3))
    [history] = Path("raycl-results/searches").iterdir()
    kept = json.loads(history.read_text())
    assert kept.pop("optuna_versions") == [version("optuna")]
    history.write_text(json.dumps(kept | ({"optuna_versions": recorded} if recorded else {}), indent=1))

    here(sweep(samples=3))  # finished, so this version proposes nothing
    assert json.loads(history.read_text()).get("optuna_versions") == recorded and "Optuna" not in caplog.text
    for samples in (4, 5):
        assert here(sweep(samples=samples)).outcomes[0].candidates[:3] == kept["candidates"]
    assert caplog.text.count(f"goes on under Optuna {version('optuna')}") == 1 and named in caplog.text
    versions = json.loads(history.read_text())["optuna_versions"]
    assert versions == [*(recorded or ["unrecorded"]), version("optuna")]


def test_real_runs_on_unequal_tasks_are_ranked_and_tested_pooled(sweep, here):
    result = here(sweep({"lr": {"choice": [1e-4, 0.1]}}, base={"classes_per_task": 9}))
    [outcome] = result.outcomes
    scored = [row for row in result.runs.to_pylist() if row["score_on"] == "validation"]
    best = max(scored, key=lambda row: row["pooled_accuracy"])
    assert outcome.winner == {"lr": best["lr"]} and outcome.tested_by == "pooled_accuracy"
    assert f"{100 * best['pooled_accuracy']:.1f}" in result.summary.split("\n\n")[1]


def test_diverged_candidates_rank_last_and_are_no_failure(sweep, here):
    result = here(sweep({"lr": {"choice": [1e9, 1e-9, 0.1]}}, seeds=3), plot=True)
    assert result.outcomes[0].winner == {"lr": 0.1} and not result.failures
    ranking = result.summary.split("\n\n")[1].splitlines()[2:]
    assert [line.split()[0] for line in ranking] == ["0.1", "1e-09", "1000000000.0"]
    assert ranking[-1].split()[-2:] == ["1", "diverged"]


def test_if_all_diverge_there_is_no_winner_and_no_test(sweep, here):
    result = here(sweep({"lr": {"choice": [1e9, 1e10]}, "epochs": {"choice": [1]}}), plot=True)
    assert result.outcomes[0].winner is None and result.sweep_file is None and "No winner" in str(result)
    assert set(result.runs["score_on"].to_pylist()) == {"validation"}


def test_failed_runs_give_exit_1_and_the_next_call_retries_them(sweep, here, plugin):
    file = saved(sweep({"depth": {"int": [1, 3]}}, base={"method": "fragile"}, plugins=plugin(FRAGILE)))
    done = cli("search", file, "--address", "none", env={"FAIL_AT": "2"})
    assert done.returncode == 1 and "1 run failed" in done.stderr and "too deep" in done.stderr
    assert "1 failed" in done.stdout and "winner" in done.stdout
    assert set(here(file).runs["status"].to_pylist()) == {"done"}


def test_a_method_that_always_fails_stops_after_one_batch(sweep, here, plugin, monkeypatch):
    monkeypatch.setenv("FAIL_AT", "1")
    result = here(sweep(base={"method": "fragile"}, samples=100, plugins=plugin(FRAGILE)))
    assert result.runs["status"].to_pylist() == ["failed"] * 8 and result.failures


def test_each_cell_has_its_own_search_of_the_settings_that_it_uses(sweep, here):
    document = sweep(samples=3, runs={"method": ["er", "finetune"]})
    both = here(document, plot=True)
    assert [list(outcome.winner) for outcome in both.outcomes] == [["lr", "replay_batch"], ["lr"]]
    assert here(document, where={"method": "er"}, store="other", out="alone").outcomes == both.outcomes[:1]
    assert raycl.results(both.sweep_file)["method"].to_pylist() == ["er"] * 2 + ["finetune"] * 2


@pytest.mark.parametrize("out", [".", "far/away"])
def test_the_winners_sweep_runs_from_anywhere(sweep, here, plugin, monkeypatch, tmp_path, out):
    Path("own").mkdir()
    digits_file("own/my data.npz", lambda a: a._replace(x_test=a.x_test[1:], y_test=a.y_test[1:]))
    plugin(FRAGILE)
    base = {"method": "fragile", "dataset": "my data.npz"}
    document = sweep(base=base, samples=3, plugins="../mine.py", name="../a: $b$\n#c")
    result = here(saved(document, "own/s.yaml"), out=out, set={"per_class": 2})
    assert result.sweep_file == tmp_path / out / "a-b-c-best.yaml"

    monkeypatch.chdir("raycl-results")
    rerun = raycl.run(result.sweep_file, store="again", address="none", progress=False).to_pylist()
    stored = {row["run_id"]: row["accuracy"] for row in result.runs.to_pylist()}
    assert [row["seed"] for row in rerun] == [1, 2]
    for row in rerun:
        assert row["score_on"] == "test" and row["accuracy"] == stored[row["run_id"]]
        assert row.items() >= result.outcomes[0].winner.items()


def test_a_users_file_is_never_replaced(sweep, here):
    own = {Path("s-best.yaml"): b"mine", Path("s-space.png"): b"mine too"}
    for path, content in own.items():
        path.write_bytes(content)
    for _ in range(2):
        result = here(sweep(samples=2), plot=True)
        assert (result.sweep_file.name, result.plot.name) == ("s-best-2.yaml", "s-space-2.png")
    assert Image.open(result.plot).width > 1000
    own[result.sweep_file] = result.sweep_file.read_bytes() + b"# edited\n"
    result.sweep_file.write_bytes(own[result.sweep_file])
    assert here(sweep(samples=2)).sweep_file.name == "s-best-3.yaml"
    assert all(path.read_bytes() == content for path, content in own.items())


@pytest.mark.slow
def test_the_examples_in_the_docs(monkeypatch, capsys):
    found = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/search.md").read_text(), re.S)
    blocks = dict(reversed(found))  # the first of each language
    Path("er-digits.yaml").write_text(blocks["yaml"])
    done = cli(*shlex.split(blocks["sh"])[1:])
    assert done.returncode == 0 and "Winner minus defaults" in done.stdout
    exec(blocks["python"])
    assert capsys.readouterr().out.startswith(done.stdout)
