"""The HTML report: one file, with no scripts and nothing to fetch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from simhitch.comparison.comparison import Comparison
from simhitch.comparison.section import Section
from simhitch.contract import Array
from simhitch.files.atomic import PathLike, replacing


def write_report(
    comparison: Comparison,
    path: PathLike,
    *,
    curve: tuple[Array, Array] | None = None,
    facts: Mapping[str, str] | None = None,
    lines: Sequence[str] = (),
    sections: Sequence[Section] = (),
) -> None:
    """`curve` is a training run's steps and mean returns; `facts` is a small table about it.

    `lines` head the page, the first in bold, and `sections` follow the training.
    """
    from simhitch.comparison.page import report_page  # which imports Matplotlib

    page = report_page(comparison, curve, facts or {}, lines, sections)
    with replacing(Path(path)) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
