"""One role's Stable-Baselines3 model, fed with rows in place of an environment."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from torch import nn

from simhitch.contract import Array, Role
from simhitch.encoding.codec import ActionCodec
from simhitch.policy.network import Network
from simhitch.policy.role import RolePolicy
from simhitch.stepping.ledger import Transitions
from simhitch.training.learner import State, part, prefixed
from simhitch.training.local import RoleLearner
from simhitch.training.networks import to_layers
from simhitch.training.sb3.extractor import FieldsExtractor
from simhitch.training.scaling import CLIP, Scaler
from simhitch.training.settings import Settings


class Sb3Learner(RoleLearner):
    model: Any

    def __init__(self, role: Role, settings: Settings, scaler: Scaler) -> None:
        self.role = role
        self.settings = settings
        self.scaler = scaler
        self.codec = scaler.codec()
        self.action_codec = ActionCodec(role.action)

    def warm_up(self, experience: Transitions) -> None:
        """Sees the warm-up's random decisions, as `play` remembers them."""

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

    def _figures(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.model.logger.name_to_value.items()}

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
