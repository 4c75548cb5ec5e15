"""The codec as ConnectorV2 pieces, for an RLlib set-up that keeps its own environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns

from simhitch.contract import InputError, Role, SimulatorError
from simhitch.encoding.checks import checked_actions, checked_all, stacked, unstacked
from simhitch.encoding.codec import ActionCodec
from simhitch.files.atomic import PathLike
from simhitch.sources.spaces import Spaces
from simhitch.targets.rllib.observations import ObservationForm
from simhitch.targets.spaces import RoleView, action_space

_ONE_ROW = np.zeros(1, np.int64)
_UNREAD: spaces.Space[Any] = spaces.Discrete(1)


class EncodeObservations(ConnectorV2):  # type: ignore[misc]
    """Env-to-module: checks each observation, and makes one flat, scaled Box of it.

    `protobuf`, `descriptors` and `lengths` decode serialised messages first, as they do for a
    source. An `action_mask` entry is kept beside the Box, which is then called "observations".
    """

    def __init__(
        self,
        input_observation_space: spaces.Space[Any] | None = None,
        input_action_space: spaces.Space[Any] | None = None,
        multi_agent: bool = False,
        normalize: bool = True,
        protobuf: Any = None,
        descriptors: PathLike | None = None,
        lengths: Mapping[str, int] | None = None,
    ) -> None:
        self._multi_agent, self._normalize, self._decoder = multi_agent, normalize, None
        if protobuf is not None:
            from simhitch.protocols.protobuf import MessageDecoder, message_class

            self._decoder = MessageDecoder(message_class(protobuf, descriptors), lengths)
        super().__init__(input_observation_space, input_action_space)

    def recompute_output_observation_space(
        self, input_observation_space: Any, input_action_space: Any
    ) -> spaces.Space[Any]:
        observed = _by_agent(input_observation_space, self._multi_agent)
        acted = _by_agent(input_action_space, self._multi_agent)
        self._encoders = {
            agent: _Encoder(space, acted.get(agent, _UNREAD), self._normalize, self._decoder)
            for agent, space in observed.items()
        }
        encoded = {agent: each.form.space for agent, each in self._encoders.items()}
        return spaces.Dict(encoded) if self._multi_agent else encoded[None]

    def __call__(self, *, batch: dict[str, Any], episodes: list[Any], **_: Any) -> dict[str, Any]:
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=True):
            encoder = _of_agent(self._encoders, episode.agent_id)
            episode.set_observations(at_indices=-1, new_data=encoder(episode.get_observations(-1)))
            episode.observation_space = encoder.form.space
        return batch


class DecodeActions(ConnectorV2):  # type: ignore[misc]
    """Module-to-env: turns a flat, scaled action into the environment's own, within its bounds.

    RLlib builds a module for the environment's action space, so give the module's spec
    `action_space=DecodeActions.space(...)`, and the config `normalize_actions=False`.
    """

    def __init__(
        self,
        input_observation_space: spaces.Space[Any] | None = None,
        input_action_space: spaces.Space[Any] | None = None,
        multi_agent: bool = False,
    ) -> None:
        self._multi_agent = multi_agent
        super().__init__(input_observation_space, input_action_space)

    @staticmethod
    def space(env_action_space: spaces.Space[Any]) -> spaces.Space[Any]:
        """What a module must put out for one agent's action space."""
        return action_space(ActionCodec(Spaces(_UNREAD, env_action_space).action))

    def recompute_output_action_space(self, _: Any, input_action_space: Any) -> Any:
        acted = _by_agent(input_action_space, self._multi_agent)
        self._decoders = {agent: _Decoder(space) for agent, space in acted.items()}
        return input_action_space

    def __call__(self, *, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        def decoded(key: tuple[Any, ...], actions: list[Any]) -> list[Any]:
            decoder = _of_agent(self._decoders, key[1] if len(key) > 1 else None)
            return [decoder(each) for each in actions]

        # The episodes keep the module's own actions, which is what its loss needs.
        chosen = batch[Columns.ACTIONS]
        batch[Columns.ACTIONS_FOR_ENV] = {key: decoded(key, each) for key, each in chosen.items()}
        return batch


class _Encoder:
    def __init__(self, observed: Any, acted: Any, normalize: bool, decoder: Any) -> None:
        self._decoder = decoder
        self._spaces = Spaces(_UNREAD if decoder else observed, acted)
        self._role = Role(
            (decoder.fields if decoder else self._spaces.observation), self._spaces.action
        )
        self._view = RoleView(self._role, normalize)
        self.form = ObservationForm(self._view, self._spaces.mask_inside)

    def __call__(self, observation: Any) -> Any:
        read = self._decoder.decode_one if self._decoder else self._spaces.read
        try:
            given = stacked(self._role.observation, [read(observation)], _ONE_ROW, "observation")
            values = checked_all(self._role.columns, given, _ONE_ROW, "observation")
        except SimulatorError as error:
            error.world = None
            raise
        masks = list(self._spaces.allowed(observation, None).values())
        return self.form(self._view.observations(values)[0], np.hstack(masks) if masks else None)


class _Decoder:
    def __init__(self, acted: Any) -> None:
        self._spaces = Spaces(_UNREAD, acted)
        self._view = RoleView(Role(self._spaces.observation, self._spaces.action))

    def __call__(self, action: Any) -> Any:
        values = checked_actions(self._spaces.action, self._view.actions([action], 1), _ONE_ROW)
        return self._spaces.write(unstacked(values)[0])


def _by_agent(space: Any, multi_agent: bool) -> dict[Any, Any]:
    if space is None:
        return {}
    return dict(space.spaces) if multi_agent else {None: space}


def _of_agent(codecs: Mapping[Any, Any], agent: Any) -> Any:
    if agent not in codecs:
        hint = "pass multi_agent=True" if None in codecs else f"it knows {list(codecs)}"
        raise InputError(f"the connector has no space for the agent {agent!r}; {hint}")
    return codecs[agent]
