"""Launches the Alpyne server on an export, and reads its logs when something fails."""

import os
import re
import shutil
import socket
import tempfile
import time
import zipfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psutil

from simhitch.contract import InputError, SimulatorError, unknown
from simhitch.loading.extras import needs
from simhitch.processes.program import Program
from simhitch.sources.anylogic.session import Settings

_MODEL = "model.jar"
_LOGS = ("console.log", "model.log", "alpyne.log")
_MOST_READ = 100_000
_GAVE_UP = re.compile(r'SEVERE +@ AlpyneServer\.main|Exception in thread "main"')
_EXCEPTION = re.compile(
    r"(?:[a-z]\w*\.)+([\w$]*(?:Exception|Error)\b(?::.*)?)\n?(?:\s+at \S*\((\w+\.java:\d+)\))?"
)


class Server(AbstractContextManager["Server"]):
    """One Java process, which ends when this is closed or when Python ends in any way."""

    def __init__(self, export: Path, settings: Settings) -> None:
        self._export = export
        self._settings = settings
        self._start()

    def await_url(self, seconds: float) -> str:
        deadline = time.monotonic() + seconds
        while not self._is_listening():
            logged = self._unread()
            if time.monotonic() > deadline:
                raise SimulatorError(self.explain(f"the server did not start in {seconds:g} s"))
            if "BindException" in logged and "GrizzlyHttpServerFactory" in logged:
                self.close()  # its port was taken while it started
                self._start()
            elif self._java.ending() or _GAVE_UP.search(logged):
                time.sleep(0.2)  # for the rest of the stack trace
                raise SimulatorError(self.explain("the server did not start"))
            time.sleep(0.1)
        return f"http://127.0.0.1:{self._port}"

    def explain(self, cause: str, is_gone: bool = False) -> str:
        """The cause, with how Java ended and with the exceptions logged since the last call."""
        if self._java.is_open and (how := self._java.ending(1.0 if is_gone else 0.0)):
            cause += f"; Java {how}"
        text = self._unread(consume=True)
        found = [f"{what} ({where})" if where else what for what, where in _EXCEPTION.findall(text)]
        lines = list(dict.fromkeys(found))[-3:] or text.strip().splitlines()[-3:]
        if lines:
            cause += "; its logs say: " + " | ".join(line.strip()[:400] for line in lines)
        if "UnsupportedClassVersionError" in text:
            cause += "; use Java 17 or newer (the option java names one)"
        return cause

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._java.close()

    def _start(self) -> None:
        settings = self._settings
        self._folder = self._logs = Path(tempfile.mkdtemp(prefix="simhitch-anylogic-"))
        self._read = dict.fromkeys(_LOGS, 0)
        try:
            home = _home(self._export, self._folder / "export")
            if settings.logs is not None:
                Path(settings.logs).mkdir(parents=True, exist_ok=True)
                self._logs = Path(tempfile.mkdtemp(prefix="server-", dir=settings.logs)).resolve()
            self._port = _free_port()
            command = [
                *(_java(settings.java), *settings.java_arguments, "-cp", _class_path(home)),
                *("com.anylogic.alpyne.AlpyneServer", "-p", str(self._port)),
                *("-l", "WARNING", "-d", str(self._logs), "."),
            ]
            with (self._logs / _LOGS[0]).open("wb") as console:
                # The model finds its database from its own folder.
                self._java = Program(command, cwd=home, output=console, scratch=str(self._folder))
        except BaseException:
            shutil.rmtree(self._folder)
            raise

    def _is_listening(self) -> bool:
        """Asked of the process, since whatever answers on the port might be another server."""
        with suppress(psutil.Error):
            return any(
                each.status == psutil.CONN_LISTEN and each.laddr.port == self._port
                for process in psutil.Process(self._java.pid).children(recursive=True)
                for each in process.net_connections("tcp")
            )
        return False

    def _unread(self, consume: bool = False) -> str:
        text = ""
        for name, start in self._read.items():
            with suppress(OSError), (self._logs / name).open("rb") as log:
                log.seek(max(start, log.seek(0, os.SEEK_END) - _MOST_READ))
                text += log.read().decode("utf-8", "replace")
                if consume:
                    self._read[name] = log.tell()
        return text


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _class_path(home: Path) -> str:
    with needs("anylogic", "launching an AnyLogic export"):
        import alpyne
    # The export's are relative, since Windows limits the length of a command.
    exported = [jar.relative_to(home) for jar in [home / _MODEL, *home.glob("lib/**/*.jar")]]
    jars = [*Path(alpyne.__file__).parent.rglob("*.jar"), *exported]
    return os.pathsep.join(dict.fromkeys(f"{jar.parent}{os.sep}*" for jar in jars))


def _java(name: str | None) -> str:
    """The program that the option names, or else the one in JAVA_HOME or on the PATH."""
    homes = [name] if name else [os.environ.get("JAVA_HOME"), "java"]
    for home in filter(None, homes):
        if found := shutil.which(home) or shutil.which("java", path=Path(home, "bin")):
            return os.path.abspath(found)
    place = f"at {name}" if name else "on the PATH"
    raise InputError(f"an AnyLogic export needs Java 17 or newer, and there is none {place}")


def _home(export: Path, unpacked: Path) -> Path:
    """The folder that holds the model. Each server gets its own copy of a zip."""
    if not export.exists():
        raise unknown("file", str(export), map(str, export.parent.glob(f"*{export.suffix}")))
    folder = export if export.is_dir() else export.parent
    if export.is_file() and export.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(export) as archive:
                if any(Path(name).name == _MODEL for name in archive.namelist()):
                    archive.extractall(unpacked)
        except (zipfile.BadZipFile, RuntimeError, NotImplementedError) as error:
            raise InputError(f"{export} cannot be unpacked: {error}") from None
        folder = unpacked
    # One level down is where it lies if the export's folder was zipped again.
    found = [*folder.glob(_MODEL)] or [*folder.glob(f"*/{_MODEL}")]
    if len(found) != 1:
        raise InputError(
            f"{export} holds {len(found) or 'no'} {_MODEL}; a zip or a folder is taken to be one"
            " export of an AnyLogic model's RL Experiment"
        )
    return found[0].parent.resolve()
