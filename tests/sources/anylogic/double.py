"""Builds the stand-in engine and its toy model as an AnyLogic export."""

import json
import subprocess
import tempfile
import zipfile
from pathlib import Path

SOURCES = Path(__file__).with_name("engine-double")
FRUGAL = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
"""Java options that halve the cost of a short run."""


def build_export(folder):
    (folder / "lib").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as classes:
        sources = SOURCES.rglob("*.java")
        subprocess.run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, *sources], check=True)
        for jar, package in (("lib/engine.jar", "com"), ("model.jar", "toy")):
            with zipfile.ZipFile(folder / jar, "w") as archive:
                for file in Path(classes, package).rglob("*.class"):
                    archive.write(file, file.relative_to(classes))
    with zipfile.ZipFile(folder / "model.jar", "a") as archive:
        properties = "standaloneExperiment=toy.RLExperiment\n"
        archive.writestr("com/anylogic/engine/model.properties", properties)
    return folder


def write_task(folder, source, *, top="", observation="stock = {}", action="rate = {}", start=""):
    path = folder / "task.toml"
    path.write_text(
        f"source = {json.dumps(str(source))}\nreward = 'stock'\n{top}\n"
        f"[options]\njava_options = '{FRUGAL}'\n"
        f"[observation]\n{observation}\n[action]\n{action}\n[start]\n{start}\n",
        encoding="utf-8",
    )
    return path
