"""Alpyne 0.x: many runs for each server, and a type tag on every value.

The server checks the tag and not the value, so each tag is copied from its own template.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, SimulatorError
from simhitch.sources.anylogic.client import Client
from simhitch.sources.anylogic.session import Outcome, Session, Settings, Slot
from simhitch.sources.outside import ANY_AXES
from simhitch.stepping.worlds import Record

LONGEST_FRESH = 1.0
"""Seconds after which a run that still awaits a configuration is taken to have lost ours."""

_KINDS: dict[str, type] = {"DOUBLE": float, "INTEGER": int, "LONG": int, "BOOLEAN": bool}
_STATISTICS = dict.fromkeys(("count", "min", "max", "mean", "variance"), 0.0)
_ENGINE_TAGS = {
    "{START_TIME}": "DOUBLE",
    "{START_DATE}": "DATE_TIME",
    "{STOP_TIME}": "DOUBLE",
    "{STOP_DATE}": "DATE_TIME",
    "{RANDOM_SEED}": "LONG",
}


class Alpyne0(Session):
    def __init__(self, client: Client, version: Record, settings: Settings) -> None:
        template = version["experimentTemplate"]
        sections = template["reinforcement_learning"] | {"outputs": template["outputs"]}
        self.configuration, self.observation, self.action, self.outputs = (
            {each["name"]: _slot(each) for each in sections[name] if each["name"][0] != "{"}
            for name in ("configuration", "observation", "action", "outputs")
        )
        own = {each["name"]: each for each in sections["configuration"] if each["name"][0] == "{"}
        self.stop_time = float(own.get("{STOP_TIME}", {}).get("value") or "inf")
        self._engine = _engine_data(own, settings.engine)
        self._client = client
        self._deadline = settings.deadline
        self._run: str | None = None
        self._progress: dict[str, Any] = {}
        """Of the last pause or ending. Empty while a call is under way, or if one has failed."""

    def reset(self, seed: int, configuration: Record) -> Outcome:
        self._client.begin(self._deadline)
        defaults = {name: slot.default for name, slot in self.configuration.items()}
        data = [
            *_data(self.configuration, {**defaults, **configuration}),
            *self._engine,
            _datum("{RANDOM_SEED}", "LONG", seed),
        ]
        before, self._progress = self._progress, {}
        if before:
            body = {"command": "CONFIGURATION", "argument": data}
            reply = self._client.send("POST", f"{self._run}/rl", body)
            if reply.status < 300 and self._await("episode_count", before, LONGEST_FRESH):
                return self._outcome()
        # A configuration that comes while the last episode is being torn down is refused or lost,
        # and leaves the run FRESH for good. A new run takes its configuration as it is made.
        self._stop()
        body = {"experimentType": "REINFORCEMENT_LEARNING", "inputs": data}
        self._run = f"/runs/{self._client.ask('POST', '/runs', body)['id']}"
        self._await("episode_count", {})
        return self._outcome()

    def step(self, action: Record) -> Outcome:
        self._client.begin(self._deadline)
        before, self._progress = self._progress, {}
        if not before:
            raise SimulatorError("the last call failed, so the model must be reset")
        body = {"command": "ACTION", "argument": _data(self.action, action)}
        self._client.ask("POST", f"{self._run}/rl", body)
        self._await("step_count", before)
        return self._outcome()

    def read_outputs(self, names: Sequence[str]) -> Record:
        path = str(self._run).replace("/runs/", "/runs/results/")
        results = self._client.ask(
            "GET", f"{path}?{urlencode({'names': ','.join(names)}, safe=',')}"
        )
        return {each["outputs"][0]["name"]: json.loads(each["value"]) for each in results}

    def close(self) -> None:
        self._client.begin(min(self._deadline, 3.0))
        with suppress(SimulatorError):
            self._stop()
        self._client.close()

    def _stop(self) -> None:
        run, self._run = self._run, None
        if run:
            self._client.send("POST", f"{run}/stop")

    def _await(self, counter: str, before: Record, longest_fresh: float = float("inf")) -> bool:
        """Waits for the pause or ending that follows `before`. False if the run stays FRESH."""
        earlier = None
        for waited in self._client.polls():
            reply = self._client.ask("GET", f"{self._run}/progress")
            progress = {"status": reply["status"], **_details(reply["message"])}
            status = progress["status"]
            if status in ("FAILED", "STOPPED"):
                reason = progress.get("reason")
                raise SimulatorError(f"the run is {status}: {reason}; the server's log says more")
            if status == "FRESH" and waited > longest_fresh:
                return False
            is_new = progress.get(counter, 0) > before.get(counter, -1)
            has_ended = status == "COMPLETED" and (is_new or counter == "step_count")
            # A reply can mix two moments, so it counts once the next one agrees.
            if progress == earlier and (has_ended or (status == "PAUSED" and is_new)):
                self._progress = progress
                return True
            earlier = progress
        raise self._client.overdue(f"the run is {status}, with no next decision")

    def _outcome(self) -> Outcome:
        data = self._client.ask("POST", f"{self._run}/rl", {"command": "OBSERVATION"})
        status = DECIDING
        if self._progress["status"] == "COMPLETED":
            status = TRUNCATED if self._progress.get("reason") == "STOP_TIMEDATE" else TERMINATED
        observation = {each["name"]: each["value"] for each in data}
        return Outcome(observation, status, float(self._progress["model_time"]))


def _details(message: str | None) -> Record:
    """A progress message is JSON in a string, or else a plain reason."""
    try:
        return dict(json.loads(message or "{}"))
    except (TypeError, ValueError):
        return {"reason": message}


def _slot(entry: Record) -> Slot:
    tag: str = entry["type"]
    kind = _KINDS.get(tag.removesuffix("_ARRAY"))
    if tag == "OBJECT":  # any other Java type: perhaps a float, or a list of numbers
        return Slot(tag, float, ANY_AXES)
    if tag.endswith("_ARRAY"):
        return Slot(tag, kind, ANY_AXES, [])
    default = _STATISTICS if tag.startswith("STATISTICS") else kind() if kind else None
    return Slot(tag, kind, 0, default, entry.get("units") or "")


def _datum(name: str, tag: str, value: Any, units: str | None = None) -> dict[str, Any]:
    return {"name": name, "type": tag, "value": value, "units": units}


def _data(slots: Mapping[str, Slot], values: Record) -> list[dict[str, Any]]:
    return [_datum(name, slots[name].declared, value) for name, value in values.items()]


def _engine_data(own: Mapping[str, Record], given: Record) -> list[dict[str, Any]]:
    """The template's engine settings with ours over them, and with one stop if we give any."""
    values = {name: each["value"] for name, each in own.items()}
    if given:
        values.pop("{STOP_TIME}" if "stop_date" in given else "{STOP_DATE}", None)
    values |= {f"{{{name.upper()}}}": value for name, value in given.items()}
    units = given.get("units") or own.get("{START_TIME}", {}).get("units")
    return [
        _datum(name, tag, values[name], units if tag == "DOUBLE" else None)
        for name, tag in _ENGINE_TAGS.items()
        if values.get(name) is not None and tag != "LONG"
    ]
