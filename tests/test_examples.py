import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_clone_comes_close_to_its_teacher(tmp_path):
    result = runpy.run_path(str(EXAMPLES / "clone.py"))["main"](tmp_path)
    clone, teacher, pid = (each.median for each in result.controllers)
    assert pid < clone and abs(clone / teacher - 1) < 0.15
