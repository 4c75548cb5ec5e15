"""A policy as a C file and its header."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from simhitch.contract import InputError
from simhitch.exporting.codegen import toolchain
from simhitch.exporting.codegen.export import Export
from simhitch.exporting.codegen.source import renderer
from simhitch.exporting.codegen.text import identifier
from simhitch.files.atomic import replacing

_MAIN = """#include <stdio.h>
int {prefix}_self_test(double *largest);
int main(void) {{
    double largest;
    int has_failed = {prefix}_self_test(&largest);
    printf("%s%g\\n", has_failed ? "a status or an action differs, the latter by " : "", largest);
    return has_failed;
}}
"""


def write_c(export: Export, out: Path) -> str:
    """Returns how the self-test went."""
    header = out.with_suffix(".h")
    if header == out or not header.name.isprintable() or set(header.name) & set('"\\?'):
        raise InputError(f"C cannot include a header beside {out}; choose a name like policy.c")
    prefix = c_prefix(out)
    source, declarations = c_sources(export, prefix, header.name)
    try:
        report = run_self_test(export, prefix, {"tested.c": source, header.name: declarations})
    except toolchain.NotBuilt as reason:
        report = f"The self-test was not run: {reason}. Call {prefix}_self_test on the target."
    with replacing(out) as partial_source, replacing(header) as partial_header:
        partial_source.write_text(source, encoding="utf-8")
        partial_header.write_text(declarations, encoding="utf-8")
    return report


def c_prefix(out: Path) -> str:
    """The file's stem, as far as C can spell it."""
    stem = out.stem if out.stem.isascii() and out.stem.isidentifier() else identifier(out.stem)
    return stem if stem[:1].isalpha() else f"policy_{stem}".rstrip("_")


def c_sources(export: Export, prefix: str, header: str) -> tuple[str, str]:
    render = renderer(export, "c", prefix)
    return render("policy.c", header=header), render("policy.h")


def c_compiler() -> str:
    return toolchain.find("C compiler", "cc", "gcc", "clang")


def run_self_test(export: Export, prefix: str, files: Mapping[str, str]) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {**files, "self-test.c": _MAIN.format(prefix=prefix)}
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
        sources = [each for each in files if each.endswith(".c")]
        toolchain.build(folder, c_compiler(), "-std=c99", *sources, "-o", "self-test.exe", "-lm")
        return toolchain.self_test(folder, export.vectors, str(folder / "self-test.exe"))
