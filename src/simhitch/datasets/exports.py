"""A dataset in other libraries' formats: Minari's, and D4RL's HDF5."""

import json
from pathlib import Path
from typing import Literal

from simhitch.contract import InputError, unknown
from simhitch.datasets.dataset import Dataset, flat_arrays, load_dataset
from simhitch.datasets.folder import role_names
from simhitch.datasets.hdf5 import guarded
from simhitch.files.atomic import PathLike, check_unused_file, replacing
from simhitch.loading.extras import needs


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
    with replacing(out) as partial, guarded(partial) as raw, h5py.File(raw, "w") as file:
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
                    raw.check()


def _write_minari(dataset: Dataset, out: Path, normalize: bool, overwrite: bool) -> None:
    from simhitch.datasets.minari import write_minari  # which needs an extra

    write_minari(dataset, out, normalize, overwrite)
