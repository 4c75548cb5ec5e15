"""A stand-in for the Alpyne 0.x server, with the original's habits and faults."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RANKS = ["INTEGER", "LONG", "DOUBLE"]
ENGINE = {
    "{START_TIME}": ("DOUBLE", 0.0, "DAY"),
    "{START_DATE}": ("DATE_TIME", "2020-01-01T06:00:00Z", None),
    "{STOP_TIME}": ("DOUBLE", 5.0, "DAY"),
    "{STOP_DATE}": ("DATE_TIME", "2020-01-06T06:00:00Z", None),
    "{RANDOM_SEED}": ("LONG", None, None),
}
CONFIGURATION = {"initial": "DOUBLE", "lag": "INTEGER", "label": "STRING"}
OBSERVATION = {"stock": "DOUBLE", "weights": "DOUBLE_ARRAY", "limit": "DOUBLE"}
ACTION = {"rate": "DOUBLE", "mode": "INTEGER", "weights": "DOUBLE_ARRAY"}
OUTPUTS = {"sold": "DOUBLE", "waits": "STATISTICS_DISCRETE", "history": "DATA_SET"}


class Refusal(Exception):
    pass


def datum(name, tag, value=None, units=None):
    return {"name": name, "type": tag, "value": value, "units": units}


def data(tags, values=None):
    return [datum(name, tag, values and values[name]) for name, tag in tags.items()]


def accepted(given, tags):
    """Checks each declared tag, and not its value. A number's tag may rank above the field's."""
    for each in given:
        have, want = each["type"], tags[each["name"]]
        kinds = have.removesuffix("_ARRAY"), want.removesuffix("_ARRAY")
        are_numbers = set(kinds) <= set(RANKS) and ("_ARRAY" in have) == ("_ARRAY" in want)
        if have != want and not (are_numbers and RANKS.index(kinds[0]) > RANKS.index(kinds[1])):
            raise Refusal(
                f"Expected data element '{each['name']}' to be declared as (or less than) type"
                f" '{want}'; received type '{have}'"
            )
        if each["units"] is not None and each["name"] not in ENGINE:
            raise Refusal(f"'{each['name']}' takes no units")
    return {each["name"]: each["value"] for each in given}


class Run:
    """Like the original, it shows its last pause for a while after it has taken a command."""

    def __init__(self):
        self.status, self.reason = "FRESH", None
        self.episodes = self.steps = self.time = 0
        self.pending = []

    def later(self, change):
        self.pending = [change, None, None, None]

    def progress(self):
        if self.pending and (change := self.pending.pop()):
            change()
        details = {"episode_count": self.episodes, "step_count": self.steps}
        details |= {"reason": self.reason, "model_time": self.time, "next_event_time": "Infinity"}
        return {"status": self.status, "message": json.dumps(details)}

    def configure(self, values):
        self.values, self.random = values, random.Random(values["{RANDOM_SEED}"])
        self.seen = {"stock": values["initial"], "weights": [0.0] * 10, "limit": "Infinity"}
        self.status, self.reason, self.episodes = "PAUSED", None, self.episodes + 1
        self.steps, self.time, self.sold = 1, 0.0, 0.0

    def act(self, action):
        demand = self.random.uniform(0, 10)
        self.seen["stock"] += action["rate"] - demand
        self.seen["weights"] = action["weights"]
        self.sold, self.time = self.sold + demand, self.time + 1
        if action["mode"] < 0:
            self.status, self.reason = "FAILED", "MODEL_ERROR"
        elif self.seen["stock"] > 1000:
            self.status, self.reason = "COMPLETED", "STOP_CONDITION"
        elif self.time >= self.values["{STOP_TIME}"]:
            self.status, self.reason = "COMPLETED", "STOP_TIMEDATE"
        else:
            self.steps += 1


class StandIn(ThreadingHTTPServer):
    fault = None
    """What becomes of a reset: "lost" or "refused", leaving FRESH; "always" if of a new run too."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.lock = [], threading.Lock()

    def answer(self, method, path, body):
        match method, path.partition("?")[0].strip("/").split("/"):
            case "GET", ["versions", "number", "0"]:
                engine = [datum(name, *each) for name, each in ENGINE.items()]
                learning = {"configuration": data(CONFIGURATION) + engine}
                learning |= {"observation": data(OBSERVATION), "action": data(ACTION)}
                template = {"inputs": engine, "outputs": data(OUTPUTS)}
                template |= {"reinforcement_learning": learning}
                return 200, {"version": 0, "experimentTemplate": template}
            case "POST", ["runs"]:
                self.runs.append(run := Run())
                self._reset(run, body["inputs"], self.fault == "always")
                return 201, {"id": len(self.runs), "status": "FRESH", "message": None}
            case "GET", ["runs", "results", number]:
                values = {"sold": self.runs[int(number) - 1].sold, "waits": {"mean": 2.5}}
                return 200, [
                    {"outputs": [datum(name, OUTPUTS[name])], "value": json.dumps(values[name])}
                    for name in path.partition("names=")[2].split(",")
                ]
            case "GET", ["runs", number, "progress"]:
                return 200, self.runs[int(number) - 1].progress()
            case "POST", ["runs", number, "stop"]:
                self.runs[int(number) - 1].status = "STOPPED"
                return 200, None
            case "POST", ["runs", number, "rl"]:
                return self._command(self.runs[int(number) - 1], **body)
        return 404, None

    def _command(self, run, command, argument=None):
        if command == "OBSERVATION":
            return 200, data(OBSERVATION, run.seen)
        if run.status in ("FAILED", "STOPPED"):
            raise Refusal("Experiment is dead.")
        if command == "ACTION":
            action = accepted(argument, ACTION)
            run.later(lambda: run.act(action))
        else:
            self._reset(run, argument, self.fault is not None)
        return 202, None

    def _reset(self, run, given, sticks):
        values = accepted(given, CONFIGURATION | {name: each[0] for name, each in ENGINE.items()})
        if sticks:
            run.status = "FRESH"
            if self.fault == "refused":
                raise Refusal("Sequence is off: 0")
        else:
            run.later(lambda: run.configure(values))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        try:
            with self.server.lock:
                status, answer = self.server.answer(self.command, self.path, body)
        except Refusal as refusal:
            status, answer = 400, {"Exception message": str(refusal), "Platform state": {}}
        content = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass
