"""Another package adds a kind of source in one file, which is the manual's example."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "contract.md"
METADATA = {
    "METADATA": "Metadata-Version: 2.1\nName: slots\nVersion: 1\n",
    "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "entry_points.txt": "[simhitch.sources]\nslots = slots\n",
    "RECORD": "",
}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (code,) = re.findall(r'```python title="slots.py"\n(.*?)```', MANUAL.read_text(), re.DOTALL)
    with zipfile.ZipFile(wheel := tmp_path / "slots-1-py3-none-any.whl", "w") as archive:
        archive.writestr("slots.py", code)
        for name, text in METADATA.items():
            archive.writestr(f"slots-1.dist-info/{name}", text)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--target", tmp_path / "site"]
    subprocess.run([*install, wheel], check=True, capture_output=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)


def test_it_is_checked_trained_and_compared(installed, cli):
    source = "slots:0.1,0.9"
    assert "A slot machine" in cli("show", "?").stderr
    checked = cli("check", source, "--budget", 1)
    assert checked.returncode == 0 and " 0 errors" in checked.stdout
    trained = cli("train", source, "--out", "run", "--steps", 4000, "--no-check")
    assert trained.returncode == 0, trained.stderr
    compared = cli(
        "compare", source, "run", "random", "--set", "pulls=20", "--workers", 1, "--json"
    )
    policy, random = (each["mean"] for each in json.loads(compared.stdout)["controllers"])
    assert policy == pytest.approx(18, abs=1) and random == pytest.approx(10, abs=1.5)
