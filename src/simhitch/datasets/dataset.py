"""A dataset that has been written, in the forms that offline learners take."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Array, Controller, InputError, Values, join, unknown
from simhitch.contract.errors import say_mended
from simhitch.controllers.resolve import FlatController
from simhitch.datasets.folder import Folder, group
from simhitch.files.atomic import PathLike
from simhitch.loading.extras import needs
from simhitch.targets.spaces import RoleView


def load_dataset(folder: PathLike) -> "Dataset":
    """Opens a dataset. Its steps are read when they are asked for, and no code from it is run."""
    dataset = Dataset(folder)
    there, planned = len(dataset.episodes["episode"]), dataset.about["episodes"]
    if there < planned:
        note = f"{folder} holds {there:,} of {planned:,} episodes; `record --resume` adds the rest"
        say_mended(note)
    return dataset


class Dataset:
    """`len()` is the number of steps. `role` may be left out wherever there is only one."""

    def __init__(self, folder: PathLike) -> None:
        self.path = Path(folder)
        self._folder = Folder.open(self.path)
        self._parts = self._folder.whole_parts()
        if not self._parts:
            raise InputError(f"{folder} holds no whole part yet; `record --resume` goes on with it")
        self.spec = self._folder.spec
        self.about = self._folder.about

    def __len__(self) -> int:
        return int(self.episodes["steps"].sum(where=~self.episodes["lost"]))

    def __repr__(self) -> str:
        return f"<Dataset {str(self.path)!r}: {len(self):,} steps of {self.spec.name}>"

    @cached_property
    def episodes(self) -> Values:
        """For each episode: its number, seed, steps, return, metrics, start, and if it is lost."""
        return join([self._folder.episodes(number) for number in self._parts])

    def parts(self, role: str | None = None) -> Iterator[Values]:
        """`columns`, a file at a time, for a dataset that is larger than memory."""
        role = self._role(role)
        return (self._folder.steps(role, number) for number in self._parts)

    def columns(self, role: str | None = None) -> Values:
        """Every column in physical units, each array field in its own shape."""
        return join(list(self.parts(role)))

    def view(self, role: str | None = None, *, normalize: bool = False) -> RoleView:
        """The spaces and codecs of the flat arrays, which are those of `to_gymnasium`."""
        return RoleView(self.spec.roles[self._role(role)], normalize)

    def to_d4rl(self, role: str | None = None, *, normalize: bool = False) -> dict[str, Array]:
        """Flat arrays, one agent's episode after another. Row t holds the reward of action t."""
        view = self.view(role, normalize=normalize)
        return join([flat_arrays(part, view) for part in self.parts(role)])

    def to_torch(self, role: str | None = None, *, normalize: bool = False) -> Any:
        """A `torch.utils.data.Dataset` whose items are dicts with the keys of `to_d4rl`."""
        with needs("sb3", "to_torch"):
            import torch

        arrays = self.to_d4rl(role, normalize=normalize)
        tensors: dict[str, Any] = {key: torch.from_numpy(each) for key, each in arrays.items()}
        return torch.utils.data.StackDataset(**tensors)

    def controller(self, predict: Callable[[Array], Any], *, normalize: bool = False) -> Controller:
        """For `compare`: a function from a batch of `to_d4rl`'s observations to its actions."""
        views = {role: self.view(role, normalize=normalize) for role in self.spec.roles}
        return FlatController(predict, views)

    def summary(self) -> Mapping[str, str]:
        about, episodes = self.about, self.episodes
        kept = ~episodes["lost"]
        facts = {"simulator": self.spec.name}
        if "log" in about:
            facts["imported from"] = about["log"]
        else:
            noise = f", with noise {about['noise']:g}" if about["noise"] else ""
            facts |= {"controller": about["controller"] + noise, "seed": str(about["seed"])}
        if about.get("options"):
            facts["options"] = ", ".join(f"{k}={v}" for k, v in about["options"].items())
        if about.get("starts"):
            facts["fixed starts"] = ", ".join(about["starts"]["fields"])
        facts["episodes"] = f"{kept.sum():,}"
        if not kept.all():
            facts["lost episodes"] = f"{(~kept).sum():,}"
        if len(kept) < about["episodes"]:
            facts["still to record"] = f"{about['episodes'] - len(kept):,}"
        facts["steps"] = f"{len(self):,}"
        if kept.any():
            returns = episodes["return"][kept]
            facts["return"] = (
                f"median {np.median(returns):.4g}, mean {returns.mean():.4g},"
                f" from {returns.min():.4g} to {returns.max():.4g}"
            )
            for name, values in group(episodes, "metric").items():
                facts[f"mean {name}"] = f"{values[kept].mean():.4g}"
        return facts

    def _role(self, role: str | None) -> str:
        roles = self.spec.roles
        if role is None and len(roles) > 1:
            raise InputError(f"{self.path} has several roles; pass role= one of {', '.join(roles)}")
        if role is not None and role not in roles:
            raise unknown("role", role, roles)
        return next(iter(roles)) if role is None else role


def flat_arrays(columns: Values, view: RoleView) -> dict[str, Array]:
    actions = view.action_codec.encode(group(columns, "action"))
    return {
        "observations": view.observations(group(columns, "observation")),
        "actions": actions.reshape(len(actions), *(view.action_space.shape or ())),
        "rewards": columns["reward"].astype(np.float32),
        "next_observations": view.observations(group(columns, "next_observation")),
        "terminals": columns["terminated"],
        "timeouts": columns["truncated"],
    }
