"""Alpyne 1.x: one run for each server, and plain JSON values.

The server queues a reset or an action and answers at once. Until its model thread gets to work, it
goes on showing the last pause, even with new counters; its own /lock route is deceived by that. So
we wait for a sign that the engine has run, and then trust only a later reply. We poll /engine,
because every /status runs the model's observation code, even while the model is moving.
"""

import math
import re
import time
from collections.abc import Callable, Sequence
from urllib.parse import urlencode

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED
from simhitch.sources.anylogic.client import Client
from simhitch.sources.anylogic.session import Outcome, Session, Settings, Slot
from simhitch.sources.outside import ANY_AXES
from simhitch.stepping.worlds import Record

PATIENCE = 1.0
"""Seconds after which an engine that has the request, and has not stirred, is taken to be done."""

_KINDS: dict[str, type] = {
    **dict.fromkeys(("double", "float", "number", "bigdecimal"), float),
    **dict.fromkeys(("int", "integer", "long", "short"), int),
    "boolean": bool,
}
_COLLECTION = re.compile(r"(Array|Linked)?List|Collection|Vector|(Array)?Deque|Queue")


class Alpyne1(Session):
    def __init__(self, client: Client, schema: Record, settings: Settings) -> None:
        self.configuration, self.observation, self.action, self.outputs = (
            {each["name"]: _slot(each) for each in schema[section]}
            for section in ("configuration", "observation", "action", "outputs")
        )
        own = {each["name"]: each["value"] for each in schema["engine_settings"]}
        self.stop_time = float(own["stop_time"])
        # Given neither stop, the server mixes the experiment's two with our start.
        stop = {} if settings.stop_date else {"stop_time": self.stop_time}
        self._engine_settings = stop | settings.engine
        self._start_time = float(self._engine_settings.get("start_time", own["start_time"]))
        self._stop_time = float(self._engine_settings.get("stop_time", math.inf))
        self._client = client
        self._deadline = settings.deadline
        self._sequence: int | None = None
        """Of the last request. None while one is under way, or if it has failed."""
        self._steps = 0
        self._time = self._start_time
        self._events: float = 0
        """How many the engine had run at the last pause; infinite if that is not known."""
        self._counts_events = False
        """Set once the clock has proved not to be a sign: two decisions shared one time."""
        self._starts_still: bool | None = None
        """Whether the model decides before anything has happened, so that it gives no sign."""

    def reset(self, seed: int, configuration: Record) -> Outcome:
        client = self._client
        client.begin(self._deadline)
        sequence = (self._last_sequence() if self._sequence is None else self._sequence) + 1
        self._sequence, self._steps = None, 0
        settings = self._engine_settings | {"seed": seed}
        client.ask("PUT", "/rl", {"configuration": configuration, "engine_settings": settings})
        if not any(self._has_taken(sequence) for _ in client.polls()):
            raise client.overdue("the model has not begun its reset")
        self._time, self._events = self._start_time, 0
        status, has_run = self._await_rest(lambda: True, 0 if self._starts_still else PATIENCE)
        self._starts_still = not has_run and self._starts_still is not False
        return self._outcome(status, sequence)

    def step(self, action: Record) -> Outcome:
        self._client.begin(self._deadline)
        if self._sequence is None:
            raise self._client.failure("the last call failed, so the model must be reset")
        sequence, self._sequence = self._sequence + 1, None
        self._client.ask("PATCH", "/rl", {"action": action})
        self._steps += 1
        late = time.monotonic() + PATIENCE
        status, has_run = self._await_rest(
            lambda: time.monotonic() > late and self._has_taken(sequence), PATIENCE
        )
        self._counts_events |= not has_run
        return self._outcome(status, sequence)

    def read_outputs(self, names: Sequence[str]) -> Record:
        reply = self._client.ask("GET", "/outputs?" + urlencode({"names": names}, doseq=True))
        return {each["name"]: each["value"] for each in reply["model_datas"]}

    def close(self) -> None:
        self._client.close()  # a server that we did not launch is left running

    def _last_sequence(self) -> int:
        return int(self._client.ask("GET", "/status")["sequence_id"])

    def _has_taken(self, sequence: int) -> bool:
        """Whether the model's code for this request has run: the counter is locked until then."""
        reply = self._client.send("GET", "/status")
        if reply.status == 200:
            return bool(reply.data["sequence_id"] >= sequence)
        # Observation code can fail on a model that is half built. If it is whole, that is a fault.
        return self._last_sequence() >= sequence

    def _await_rest(self, is_taken: Callable[[], bool], patience: float) -> tuple[Record, bool]:
        """The status once the model is at rest again, and whether the engine was seen to run."""
        client, has_run, idle_from = self._client, False, math.inf
        for _ in client.polls():
            had_run, is_late = has_run, time.monotonic() >= idle_from
            engine = client.ask("GET", "/engine")
            has_run |= (
                engine["state"] == "RUNNING"
                or float(engine["time"]) != self._time
                or engine["engine_steps"] > self._events
            )
            # The message is the last thing that the model thread writes of an ending.
            if message := engine["message"]:
                if message.startswith("MODEL_ERROR"):
                    raise client.failure(f"the model failed: {message.strip(': ')}")
                return client.ask("GET", "/status"), has_run
            if _is_paused(engine) and (had_run or (is_late and not has_run)):
                self._events = engine["engine_steps"]
                return client.ask("GET", "/status"), has_run
            if _is_paused(engine) and has_run and not self._counts_events:
                # To save a request, the status itself is the later reply. It counts no events.
                reply = client.send("GET", "/status")
                if reply.status == 200 and _is_paused(reply.data):
                    self._events = math.inf
                    return reply.data, has_run
            if not has_run and idle_from == math.inf and is_taken():
                idle_from = time.monotonic() + patience
        raise client.overdue(f"the model is {engine['state']}, with no next decision")

    def _outcome(self, status: Record, sequence: int) -> Outcome:
        if status["sequence_id"] != sequence:
            raise self._client.failure("another client is using this server")
        if status["step_num"] != self._steps:
            raise self._client.failure("the model did not apply the action")
        self._sequence, self._time = sequence, float(status["time"])
        return Outcome(status["observation"], _ending(status, self._stop_time), self._time)


def _is_paused(reply: Record) -> bool:
    """At the stop time, a model pauses for a moment before the server finishes it."""
    return bool(reply["state"] == "PAUSED" and float(reply["progress"]) != 1)


def _ending(status: Record, stop_time: float) -> int:
    if status["stop"]:
        return TERMINATED
    if (status["message"] or "").startswith("STOP_TIMEDATE"):
        return TRUNCATED
    if status["message"]:
        return TERMINATED
    # After a start time other than 0, the server's progress falls short of 1, and it only pauses.
    return TRUNCATED if float(status["time"]) >= stop_time else DECIDING


def _slot(entry: Record) -> Slot:
    declared: str = entry["type"]
    element = declared.replace("[]", "")
    kind, axes = _KINDS.get(element.lower()), declared.count("[]")
    if _COLLECTION.fullmatch(element):  # whose element type the schema does not give
        kind, axes = float, ANY_AXES
    return Slot(declared, kind, axes, entry["value"], entry.get("units") or "")
