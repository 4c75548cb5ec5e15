"""A dataset as Minari's."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from simhitch.contract import InputError
from simhitch.contract.errors import say_mended
from simhitch.datasets.dataset import Dataset, flat_arrays
from simhitch.datasets.folder import group, role_names
from simhitch.datasets.hdf5 import GuardedFile, guarded
from simhitch.files.atomic import check_unused, contents, partial_path, sole_writer, writing
from simhitch.loading.extras import needs

with needs("datasets", "writing a Minari dataset"):
    import h5py  # noqa: F401  (Minari's own message would name another remedy)
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_dataset import DATASET_ID_RE
    from minari.dataset.minari_storage import MinariStorage
    from minari.namespace import NAMESPACE_METADATA_FILENAME, create_namespace

_STEPS, _METADATA = "main_data.hdf5", "metadata.json"


def write_minari(dataset: Dataset, out: Path, normalize: bool, overwrite: bool) -> None:
    places = {
        role: out / f"{name}-v0" if len(dataset.spec.roles) > 1 else out
        for role, name in role_names(dataset.spec).items()
    }
    # Minari joins a relative path to itself.
    with sole_writer(out), writing(out), partial_path(out.resolve() / "data") as partial:
        if not overwrite:
            check_unused(out)
        for place in places.values():
            _check_replaceable(place / "data")
        partial.mkdir()
        for index, (role, place) in enumerate(places.items()):
            _write_role(dataset, role, normalize, partial / str(index), _dataset_id(place, out))
        for index, place in enumerate(places.values()):
            (data := place / "data").mkdir(parents=True, exist_ok=True)
            (data / _METADATA).unlink(missing_ok=True)  # so that it never describes other steps
            for name in (_STEPS, _METADATA):
                (partial / str(index) / name).replace(data / name)
            _declare_namespace(place)


def _check_replaceable(data: Path) -> None:
    if not data.is_file() and {each.name for each in contents(data)} <= {_STEPS}:
        return
    try:
        is_minaris = "minari_version" in json.loads((data / _METADATA).read_bytes())
    except (OSError, ValueError, TypeError):
        is_minaris = False
    if not is_minaris or not (data / _STEPS).exists():
        raise InputError(f"{data} is not a Minari dataset in HDF5, so it is not overwritten")


def _write_role(dataset: Dataset, role: str, normalize: bool, data: Path, dataset_id: str) -> None:
    view = dataset.view(role, normalize=normalize)
    spaces = view.observation_space, view.action_space
    storage = MinariStorage.new(data, *spaces, _env_spec(dataset, normalize), jpeg_encoding=False)
    with guarded(data / _STEPS) as file:
        storage._file_path = file  # which it only ever gives to h5py
        storage.update_episodes(_episodes(dataset, role, normalize, file))
    units = "normalized" if normalize else "in physical units"
    storage.update_metadata(
        {
            "dataset_id": dataset_id,
            "minari_version": minari.__version__,
            "algorithm_name": dataset.about.get("controller", "log"),
            "description": f"{role} of {dataset.spec.name}, {units}",
            "simhitch_spec": dataset.spec.to_json(),
        }
    )


def _episodes(dataset: Dataset, role: str, normalize: bool, file: GuardedFile) -> Iterator[Any]:
    """One for each agent of each episode, for as long as the file takes them."""
    view = dataset.view(role, normalize=normalize)
    for part in dataset.parts(role):
        flat = flat_arrays(part, view)
        firsts = np.flatnonzero(part["step"] == 0).tolist()
        for first, end in itertools.pairwise([*firsts, len(part["step"])]):
            file.check()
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


def _env_spec(dataset: Dataset, normalize: bool) -> EnvSpec | None:
    """What `recover_environment` makes, if the source has a name and one agent."""
    spec, source = dataset.spec, dataset.about.get("source")
    if not source or not source["name"] or len(spec.roles) > 1 or spec.agent_count != 1:
        return None
    return EnvSpec(
        f"simhitch/{_valid(spec.name)}",
        entry_point="simhitch.faces.stored:from_stored",
        max_episode_steps=spec.horizon,
        kwargs={"stored": source, "normalize": normalize},
    )


def _dataset_id(place: Path, out: Path) -> str:
    """Minari lists a dataset only if its id is its path below Minari's folder."""
    path = _below_root(place) or place.resolve().relative_to(out.resolve().parent)
    valid = "/".join(map(_valid, path.parts))
    valid += "" if re.search(r"[^/]-v\d+$", valid) else "-v0"
    if not DATASET_ID_RE.fullmatch(valid):  # a namespace needs two letters
        valid = valid.rpartition("/")[2]
    if _below_root(place) and valid != path.as_posix():
        say_mended(f"Minari cannot list {place}; below its folder, use a path such as {valid}")
    return valid


def _valid(name: str) -> str:
    return re.sub(r"[^-\w]", "_", name)


def _below_root(place: Path) -> Path | None:
    # Minari's own function for this folder would also make it.
    root = Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))
    root, place = root.resolve(), place.resolve()
    return place.relative_to(root) if root in place.parents else None


def _declare_namespace(place: Path) -> None:
    path = _below_root(place)
    is_in_namespace = path and path.parent.name and DATASET_ID_RE.fullmatch(path.as_posix())
    if path and is_in_namespace and not (place.parent / NAMESPACE_METADATA_FILENAME).exists():
        create_namespace(path.parent.as_posix())
