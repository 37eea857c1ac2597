import re

from helpers import ROOT

import raycl
from raycl.conformance import components, examine

FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL))


def test_the_examples_pass_the_battery_and_run(plugin):
    paths = {name: plugin(text, name, header="") for name, text in FILES.items()}
    parts = components(str(paths["lwf.py"])) + components(str(paths["parts.py"]))
    assert len(parts) == 6
    assert not [finding for part in parts for finding in examine(*part) if finding.verdict == "FAILED"]
    assert raycl.run("lwf.yaml", seeds=1, address="none")["status"].to_pylist() == ["done"] * 4
    base = {"stream": "evens-then-odds", "dataset": "digits", "network": "small-cnn", "writer": "hardest"}
    [row] = raycl.run({"plugins": ["parts.py"], "base": base | {"method": "er"}}, address="none").to_pylist()
    assert row["accuracy_matrix"][0][0] > 0.5
