"""One role's Stable-Baselines3 model, fed with rows in place of an environment."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from simhitch.contract import Array, Field, Role, Rows, Values
from simhitch.encoding.codec import ActionCodec
from simhitch.policy.network import Network
from simhitch.policy.role import RolePolicy
from simhitch.stepping.ledger import Transitions
from simhitch.training.learner import State, part, prefixed
from simhitch.training.networks import Features, to_layers
from simhitch.training.scaling import CLIP, Scaler
from simhitch.training.settings import Settings


class FieldsExtractor(BaseFeaturesExtractor):
    """Pools over Sets and convolves images, within the codec's flat array."""

    def __init__(self, observation_space: spaces.Box, fields: Mapping[str, Field]) -> None:
        features = Features(fields)
        super().__init__(observation_space, features.size)
        self.features = features

    def forward(self, flat: torch.Tensor) -> torch.Tensor:
        return self.features.forward(flat)


class Student(ABC):
    model: Any
    on_policy: ClassVar[bool]
    """Whether it studies once for each rollout, and not after every step."""

    def __init__(self, role: Role, settings: Settings, scaler: Scaler) -> None:
        self.role = role
        self.settings = settings
        self.scaler = scaler
        self.codec = scaler.codec()
        self.action_codec = ActionCodec(role.action)

    def begin(self, warmup: Sequence[Transitions]) -> None:
        """Sees the warm-up's random decisions, as `play` remembers them."""

    @abstractmethod
    def act(self, rows: Rows, progress: float) -> tuple[Values, Values]:
        """Exploring actions, and the memo that is to come back with their outcomes."""

    @abstractmethod
    def note(self, transitions: Transitions) -> None: ...

    @abstractmethod
    def study(self, progress: float) -> None:
        """Learn from what has been noted. `progress` runs from 0 to 1 over the whole run."""

    @abstractmethod
    def actor(self) -> tuple[FieldsExtractor, Iterable[nn.Module]]:
        """The modules that lead from an observation to the best action's scores."""

    def policy(self) -> RolePolicy:
        extractor, modules = self.actor()
        network = Network(to_layers(modules), extractor.features.branches())
        return RolePolicy(self.role, self.codec.scaling, CLIP, network)

    def state(self) -> dict[str, Array]:
        state = prefixed("scaler", self.scaler.state())
        for name, parameters in self.model.get_parameters().items():
            if "optimizer" in name:
                moments = parameters["state"]
                parameters = {f"{i}/{key}": moments[i][key] for i in moments for key in moments[i]}
            arrays = {key: each.numpy(force=True).copy() for key, each in parameters.items()}
            state |= prefixed(name, arrays)
        return state

    def restore(self, state: State) -> None:
        self.scaler.restore(part("scaler", state))
        self.codec = self.scaler.codec()
        parameters = self.model.get_parameters()
        for name in parameters:
            tensors = {key: torch.tensor(each) for key, each in part(name, state).items()}
            if "optimizer" not in name:
                parameters[name] = tensors
                continue
            for path, tensor in tensors.items():
                index, key = path.split("/")
                parameters[name]["state"].setdefault(int(index), {})[key] = tensor
        self.model.set_parameters(parameters)

    def _build(
        self,
        algorithm: Any,
        action_space: spaces.Space[Any],
        policy: Mapping[str, Any],
        **arguments: Any,
    ) -> None:
        """Sets a model up from spaces alone, as SB3's own `load` does."""
        self.model = algorithm(
            "MlpPolicy",
            None,
            gamma=self.settings.gamma,
            learning_rate=self.settings.learning_rate,
            policy_kwargs={
                "net_arch": list(self.settings.hidden),
                "features_extractor_class": FieldsExtractor,
                "features_extractor_kwargs": {"fields": self.role.observation},
                **policy,
            },
            device="cpu",
            _init_setup_model=False,
            **arguments,
        )
        self.model.observation_space = spaces.Box(-CLIP, CLIP, (self.codec.width,), np.float32)
        self.model.action_space = action_space
        self.model.n_envs = 1
        self.model._setup_model()
        self.model.set_logger(Logger(None, []))
