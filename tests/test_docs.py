"""Runs each page's code in order, in a folder that holds only a copy of the examples.

A `python` or `sh` block is run, and one with a title is written to that file. A `text` block
after a command must be part of what it printed, where "..." stands for anything. A block is left
out if the line before it is a comment that begins `<!-- not run:`. A comment such as
`<!-- tested with: --steps 100 -->` adds those words to the block's last command, to keep it short.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.sources.anylogic.double import build_export

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^(?:(<!-- not run: [^\n]*)\n|<!-- tested with:([^\n]*)-->\n)?"
    r'```(\w+)(?: title="(.*?)")?\n(.*?)^```',
    re.M | re.S,
)
RAY = [pytest.mark.ray, pytest.mark.xdist_group("two nodes")]
NEEDS = {
    "anylogic.md": "javac",
    "deploy.md": "gcc",
    "other-languages.md": "node",
    "tutorial.md": "gcc",
}


def run(command, folder):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | {"PATH": path, "COLUMNS": "100"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.name, marks=RAY if p.name == "cluster.md" else ()) for p in PAGES],
)
def test_its_code_runs_and_prints_what_it_says(page, tmp_path):
    if not all(map(shutil.which, ("bash", NEEDS.get(page.name, "bash")))):
        pytest.skip(f"needs {NEEDS.get(page.name, 'bash')}")
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if page.name == "other-languages.md" and not (examples / "node" / "node_modules").is_dir():
        pytest.skip("needs `npm install` in examples/node")
    if page.name == "anylogic.md":
        shutil.make_archive(tmp_path / "export", "zip", build_export(tmp_path / "built"))
    printed = ""
    for is_left_out, added, language, title, code in BLOCK.findall(
        page.read_text(encoding="utf-8")
    ):
        if is_left_out:
            continue
        if title:
            (tmp_path / title).write_text(code, encoding="utf-8")
        elif language == "python":
            printed = run([sys.executable, "-c", code], tmp_path)
        elif language == "sh":
            printed = run(["bash", "-ec", code.rstrip() + added], tmp_path)
        elif language == "text":
            pattern = ".*".join(re.escape(each.strip()) for each in code.split("..."))
            assert re.search(pattern, printed, re.S), f"{code}\nis not in\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for name, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not heading or heading in headings(target), f"{name}#{heading}"


def headings(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    titles = re.findall(r"^#+ (.*)", text, re.M)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
