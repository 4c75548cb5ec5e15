"""A dataset in other libraries' formats: Minari's, and D4RL's HDF5."""

import itertools
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from simhitch.contract import InputError, Values, unknown
from simhitch.datasets.dataset import Dataset, flat_arrays, load_dataset
from simhitch.datasets.folder import group, role_names
from simhitch.files.atomic import PathLike, check_unused, check_unused_file, replacing
from simhitch.loading.extras import needs
from simhitch.targets.spaces import RoleView


def export_dataset(
    folder: PathLike,
    out: PathLike,
    *,
    to: Literal["minari", "d4rl"],
    normalize: bool = False,
    overwrite: bool = False,
) -> None:
    """Writes a Minari dataset's folder, or an HDF5 file. Each agent's life is one episode.

    With several roles, each gets a dataset within that folder, or a group within that file.
    """
    writers = {"minari": _write_minari, "d4rl": _write_d4rl}
    if to not in writers:
        raise unknown("format", to, writers)
    dataset = load_dataset(folder)
    if not len(dataset):
        raise InputError(f"{folder} holds no steps")
    writers[to](dataset, Path(out), normalize, overwrite)


def _write_d4rl(dataset: Dataset, out: Path, normalize: bool, overwrite: bool) -> None:
    with needs("datasets", "writing HDF5"):
        import h5py

    check_unused_file(out, overwrite, "dataset.hdf5")
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(spec=json.dumps(dataset.spec.to_json()), normalized=normalize)
        for role, name in role_names(dataset.spec).items():
            place = file.create_group(name) if len(dataset.spec.roles) > 1 else file
            view = dataset.view(role, normalize=normalize)
            for part in dataset.parts(role):
                for key, rows in flat_arrays(part, view).items():
                    if key not in place:
                        shape = rows.shape[1:]
                        place.create_dataset(key, (0, *shape), rows.dtype, maxshape=(None, *shape))
                    written = len(place[key])
                    place[key].resize(written + len(rows), axis=0)
                    place[key][written:] = rows


def _write_minari(dataset: Dataset, out: Path, normalize: bool, overwrite: bool) -> None:
    with needs("datasets", "writing a Minari dataset"):
        import h5py  # noqa: F401  (Minari's own message would name another remedy)
        import minari
        from minari.dataset.minari_storage import MinariStorage

    if not overwrite or out.is_file():
        check_unused(out)
    name = re.sub(r"[^-\w]", "_", out.resolve().name)
    out.mkdir(parents=True, exist_ok=True)
    for role, role_name in role_names(dataset.spec).items():
        if len(dataset.spec.roles) > 1:
            place, identity = out / f"{role_name}-v0", f"{name}/{role_name}-v0"
        else:
            place, identity = out, name if re.search(r".-v\d+$", name) else f"{name}-v0"
        data = place / "data"
        if data.exists() and not (data / "metadata.json").exists():
            raise InputError(f"{data} is not a Minari dataset, so it is not overwritten")
        view = dataset.view(role, normalize=normalize)
        # Minari joins a relative path to itself.
        with tempfile.TemporaryDirectory(".partial", ".", out.resolve()) as partial:
            spaces = view.observation_space, view.action_space
            storage = MinariStorage.new(Path(partial, "data"), *spaces, jpeg_encoding=False)
            for part in dataset.parts(role):
                storage.update_episodes(_lives(part, view))
            units = "normalized" if normalize else "in physical units"
            storage.update_metadata(
                {
                    "dataset_id": identity,
                    "minari_version": minari.__version__,
                    "algorithm_name": dataset.about.get("controller", "log"),
                    "description": f"{role} of {dataset.spec.name}, {units}",
                    "simhitch_spec": dataset.spec.to_json(),
                }
            )
            place.mkdir(exist_ok=True)
            shutil.rmtree(data, ignore_errors=True)
            Path(partial, "data").rename(data)


def _lives(part: Values, view: RoleView) -> Iterator[Any]:
    from minari.data_collector import EpisodeBuffer

    flat = flat_arrays(part, view)
    firsts = np.flatnonzero(part["step"] == 0).tolist()
    for first, end in itertools.pairwise([*firsts, len(part["step"])]):
        start = {name: each[first] for name, each in group(part, "start").items()}
        last = flat["next_observations"][end - 1 : end]
        yield EpisodeBuffer(
            seed=int(part["seed"][first]) if "seed" in part else None,
            options={"start": start} if start else None,
            observations=np.concatenate([flat["observations"][first:end], last]),
            actions=flat["actions"][first:end],
            rewards=part["reward"][first:end],
            terminations=flat["terminals"][first:end],
            truncations=flat["timeouts"][first:end],
            infos={},
        )
