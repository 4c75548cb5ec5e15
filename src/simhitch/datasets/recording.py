"""`record`: a controller's episodes, streamed to a folder part by part."""

import dataclasses
import hashlib
import math
import os
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Controller, InputError, Simulator, Spec
from simhitch.controllers.resolve import make_controller
from simhitch.datasets.buffer import EpisodeBuffer
from simhitch.datasets.dataset import Dataset
from simhitch.datasets.folder import FAULTS, Folder, Part, is_dataset, step_fields
from simhitch.datasets.noise import Noisy
from simhitch.datasets.overwriting import overwriting, replacement
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.files.atomic import PathLike, WriteError, check_unused, contents, sole_writer
from simhitch.files.strict_json import name_of, plain
from simhitch.policy.file import FILE_NAME
from simhitch.sources.references import edited, fingerprint
from simhitch.sources.source import Source
from simhitch.stepping.episodes import slices
from simhitch.stepping.rollout import Plan, play
from simhitch.stepping.starts import make_plan, most_episodes
from simhitch.terminal import progress_bar

DEFAULT_EPISODES = 100
_PARTS = 100  # so that a kill costs about a hundredth of a long run
_PART_BYTES = 64_000_000
_BYTES_IN_FLIGHT = 256_000_000
_GUESSED_HORIZON = 1000
_AFTER_A_FULL_DISK = "the files before it are whole, and --resume goes on"


def record(
    source: Any,
    controller: Any,
    out: PathLike,
    *,
    episodes: int | None = None,
    starts: Any = None,
    seed: int = 0,
    noise: float = 0.0,
    resume: bool = False,
    overwrite: bool = False,
    worlds: int | None = None,
    workers: int = 0,
    timeout: float | None = None,
    ray: str | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Dataset:
    """Runs a controller, and writes every decision with its outcome to the folder `out`.

    `starts` is as for `compare`. `noise` is a fraction of each action's half-range, and the chance
    of a random Choice. `resume` finishes a stopped run. `options`, and any other keyword, are the
    source's options.
    """
    from simhitch.datasets import parquet  # noqa: F401  (a missing extra is named before the run)

    out = Path(out)
    if not isinstance(noise, int | float | np.floating) or not 0 <= noise <= 1:
        raise InputError(f"noise must be a number from 0 to 1, not {noise!r}")
    source = Source.of(source, options, keywords)
    runtime = Runtime(worlds, workers, timeout, ray, out / FAULTS)
    with sole_writer(out), ExitStack() as opened:
        _check_folder(out, resume, overwrite)
        earlier = _stopped_run(out) if resume else None
        if earlier and "source" in earlier.about:
            source = source.restored(earlier.about["source"])
        most = most_episodes(episodes, starts, DEFAULT_EPISODES)
        simulator = opened.enter_context(
            _open(source, runtime.with_worlds(1) if ray else runtime, most)
        )
        plan = make_plan(simulator.spec, seed, episodes, starts, DEFAULT_EPISODES)
        made = _controller(controller, simulator, noise)
        folder = Folder(
            out, simulator.spec, _about(simulator.spec, source, controller, noise, plan)
        )
        first = 0
        if earlier:
            first = _first_missing(earlier, folder)
            folder = dataclasses.replace(earlier, path=out)
        if overwrite or (earlier and earlier.path != out):
            folder = opened.enter_context(overwriting(folder, resume))
        size = folder.about["episodes_per_part"]
        rest = dataclasses.replace(plan, episodes=plan.episodes[first * size :])
        count = opened.enter_context(progress_bar("Recording", len(rest.episodes)))
        if ray:
            from simhitch.execution.cluster import on_cluster

            task = partial(_record_slice, controller=controller, noise=noise)
            parts = on_cluster(source, runtime, [controller], task, slices(rest, size))
        else:
            parts = _parts(simulator, made, rest, size, count)
        for number, part in enumerate(opened.enter_context(closing(parts)), first):
            try:
                folder.write(number, part)
            except WriteError as error:
                if number and (resume or folder.path == out):
                    error.strerror = f"{error.strerror}; {_AFTER_A_FULL_DISK}"
                raise
            if ray:
                count(len(part.episodes["episode"]))
    return Dataset(out)


def _check_folder(out: Path, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("choose either --resume or --overwrite")
    # A run that was stopped before its first part has left at most its faults and roles' folders.
    if overwrite or (resume and (is_dataset(out) or all(map(Path.is_dir, contents(out))))):
        return
    check_unused(out, "--resume or --overwrite" if is_dataset(out) else "--overwrite")


def _stopped_run(out: Path) -> Folder | None:
    """One that was to overwrite the dataset is the later of the two."""
    return next((Folder.open(each) for each in (replacement(out), out) if is_dataset(each)), None)


def _open(source: Source, runtime: Runtime, most: int) -> Simulator:
    """Running episodes are held in memory, so large ones get fewer worlds."""
    simulator = open_simulator(source, runtime, most)
    affordable = max(1, runtime.workers, _BYTES_IN_FLIGHT // _episode_bytes(simulator.spec))
    if runtime.worlds is not None or simulator.worlds <= affordable:
        return simulator
    simulator.close()
    return open_simulator(source, runtime, affordable)


def _episode_bytes(spec: Spec) -> int:
    """A rough guess, from the spec alone."""
    row = max(
        sum(
            math.prod(f.shape) * np.dtype(f.dtype).itemsize
            for f in step_fields(spec, role).values()
        )
        for role in spec.roles
    )
    agents = (spec.agent_count or 1) if spec.simultaneous else 1
    return (row + 40) * agents * (spec.horizon or _GUESSED_HORIZON)


def _controller(controller: Any, simulator: Simulator, noise: float) -> Controller:
    made = make_controller(controller, simulator)
    return Noisy(made, simulator, noise) if noise else made


def _about(spec: Spec, source: Source, controller: Any, noise: float, plan: Plan) -> dict[str, Any]:
    """All that the files' content depends on. The worlds and the workers are not among it."""
    episodes, name = len(plan.episodes), name_of(controller)
    size = max(spec.batch, math.ceil(episodes / _PARTS))
    policy = next(filter(os.path.isfile, [name, os.path.join(name, FILE_NAME)]), None)
    starts = [np.ascontiguousarray(each, float) for each in plan.start.values()]
    return {
        "controller": name,
        "policy": policy and _digest([Path(policy).read_bytes()]),
        "noise": float(noise),
        "controller_files": fingerprint(controller),
        "source": source.to_json(),
        "options": plain(source.options),
        "seed": plan.seed,
        "episodes": episodes,
        "starts": {"fields": list(plan.start), "digest": _digest(starts)} if starts else None,
        "episodes_per_part": max(1, min(size, _PART_BYTES // _episode_bytes(spec))),
    }


def _digest(buffers: list[Any]) -> str:
    return hashlib.sha256(b"".join(buffers)).hexdigest()[:16]


def _first_missing(earlier: Folder, folder: Folder) -> int:
    """The first part to record. What is already there must come from the same settings."""
    before, now = (
        {**about.get("source", {}).get("files", {}), **about.get("controller_files", {})}
        for about in (earlier.about, folder.about)
    )
    if names := ", ".join(edited(before, now)):
        raise InputError(
            f"cannot resume {folder.path}: {names} has been edited since it was begun; undo the"
            " edit, or record anew with --overwrite"
        )
    options = Source.of(None, None, earlier.about.get("options")).options
    begun = {**earlier.about, "options": options}
    for name, value in folder.about.items():
        if name not in ("source", "controller_files") and (was := begun.get(name)) != value:
            raise InputError(f"cannot resume {folder.path}: it has {name} = {was}, not {value}")
    if earlier.spec.roles != folder.spec.roles or earlier.spec.name != folder.spec.name:
        raise InputError(f"cannot resume {folder.path}: it comes from another simulator")
    whole = earlier.whole_parts()
    return next((n for n, number in enumerate(whole) if n != number), len(whole))


def _record_slice(
    source: Source, runtime: Runtime, plan: Plan, controller: Any, noise: float
) -> Part:
    size = len(plan.episodes)
    with _open(source, runtime, size) as simulator:
        made = _controller(controller, simulator, noise)
        (part,) = _parts(simulator, made, plan, size, lambda _: None)
    return part


def _parts(
    simulator: Simulator, controller: Controller, plan: Plan, size: int, count: Callable[[int], Any]
) -> Generator[Part, None, None]:
    """The plan's episodes, `size` at a time, each part as soon as all of its episodes are over."""
    buffer = EpisodeBuffer(simulator.spec, plan)
    waiting = deque(slices(plan, size))
    for progress in play(simulator, controller, plan, remember=True):
        count(buffer.add(progress))
        while waiting and buffer.has(waiting[0].episodes):
            yield buffer.release(waiting.popleft().episodes)
