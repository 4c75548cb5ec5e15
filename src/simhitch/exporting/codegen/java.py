"""A policy as one Java class."""

import re
import tempfile
from pathlib import Path

from simhitch.contract import InputError
from simhitch.exporting.codegen import toolchain
from simhitch.exporting.codegen.export import Export
from simhitch.exporting.codegen.source import renderer
from simhitch.files.atomic import replacing

# Java's own words, and the names that the class uses.
_RESERVED = frozenset(
    "abstract assert boolean break byte case catch char class const continue default do double"  # noqa: SIM905
    " else enum extends false final finally float for goto if implements import instanceof int"
    " interface java long native new null package permits private protected public record return"
    " sealed short static strictfp super switch synchronized this throw throws transient true try"
    " var void volatile while yield Double Float IllegalArgumentException IllegalStateException"
    " Math String System".split()
)
_QUICK_START = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"


def write_java(export: Export, out: Path) -> str:
    """Returns how the self-test went."""
    name = out.stem
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name in _RESERVED:
        raise InputError(f"a Java class cannot be called {name!r}; choose a name like Policy.java")
    source = renderer(export, "java", name)("Policy.java")
    try:
        report = _test(export, name, source)
    except toolchain.NotBuilt as reason:
        report = f"The self-test was not run: {reason}. Call {name}.selfTest() on the target."
    with replacing(out) as partial:
        partial.write_text(source, encoding="ascii")
    return report


def _test(export: Export, name: str, source: str) -> str:
    javac = toolchain.find("Java compiler", "javac")
    java = toolchain.find("Java runtime", str(Path(javac).resolve().with_name("java")), "java")
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        (folder / f"{name}.java").write_text(source, encoding="ascii")
        toolchain.build(folder, javac, *(f"-J{each}" for each in _QUICK_START), f"{name}.java")
        return toolchain.self_test(folder, export.vectors, java, *_QUICK_START, "-cp", ".", name)
