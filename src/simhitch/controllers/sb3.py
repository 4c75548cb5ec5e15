"""A live Stable-Baselines3 model, which is shown what it was shown in training or else refused.

The library is not imported here: whoever has such a model has imported it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from simhitch.contract import Array, Controller, InputError, Role, Rows, Simulator, Values
from simhitch.contract.errors import say_mended
from simhitch.controllers.trained_spaces import (
    acts_scaled,
    check_action_kind,
    observer,
    observes_scaled,
)
from simhitch.controllers.vec_normalize import LastObservations, was_normalized
from simhitch.encoding.codec import ActionCodec
from simhitch.loading.user_code import option_names
from simhitch.sources.spaces import MASK
from simhitch.targets.spaces import normalize_of

_WITH_ITS_ENV = "load it with the environment that it was trained on, as in load(FILE, env=...)"
_CHANGING = gymnasium.ObservationWrapper, gymnasium.ActionWrapper


def is_sb3_model(thing: object) -> bool:
    return _is(thing, "BaseAlgorithm") or _is(thing, "BasePolicy")


class Sb3Controller(Controller):
    """Acts as `evaluate_policy` does: with the best action, under the model's VecNormalize, with
    masks if it takes them, and with a recurrent state for each agent.
    """

    def __init__(self, model: Any, simulator: Simulator) -> None:
        self._model = model
        self._name = f"the {type(model).__name__} model"
        self._takes_masks = "action_masks" in option_names(model.predict)
        self._states: dict[int, dict[tuple[str, int], Sequence[Array]]] = {}  # by world
        envs = list(_nested_envs(getattr(model, "env", None)))
        self._normalizers = [each for each in reversed(envs) if _is(each, "VecNormalize")]
        self._observers, self._codecs = {}, {}
        try:
            self._check_wrappers(envs)
            for name, role in simulator.spec.roles.items():
                observed, acted = self._scaled(role, envs)
                self._observers[name] = observer(model.observation_space, role, observed)
                self._codecs[name] = ActionCodec(role.action, acted)
            if not self._normalizers:
                self._check_needs_no_statistics(simulator, bool(envs))
        except InputError as error:
            raise InputError(f"{self._name} does not fit {simulator.spec.name}: {error}") from None

    def begin(self, worlds: Array, seeds: Array) -> None:
        for world in worlds.tolist():
            self._states.pop(world, None)

    def act(self, role: str, rows: Rows) -> Values:
        codec, space = self._codecs[role], self._model.observation_space
        batch = self._observers[role](rows.observation)
        masks = codec.mask(rows.allowed, len(rows))
        if isinstance(space, spaces.Dict) and MASK in space.spaces and MASK not in batch:
            batch[MASK] = masks.astype(space[MASK].dtype)
        for each in self._normalizers:
            batch = each.normalize_obs(batch)
        given = {"action_masks": masks} if self._takes_masks and rows.allowed else {}
        actions = self._predict(role, rows, batch, given).reshape(len(rows), -1)
        if codec.discrete:  # the library hands the environment an index, whatever its start
            actions = actions.astype(np.int64) - np.ravel(
                getattr(self._model.action_space, "start", 0)
            )
        return codec.decode(actions, rows.allowed)

    def _predict(self, role: str, rows: Rows, batch: Any, given: dict[str, Any]) -> Array:
        shape = getattr(getattr(self._model, "policy", self._model), "lstm_hidden_state_shape", ())
        if not shape:
            return np.asarray(self._model.predict(batch, deterministic=True, **given)[0])
        agents = list(zip(rows.world.tolist(), rows.agent.tolist(), strict=True))
        blank = np.zeros(shape), np.zeros(shape)
        kept = [self._states.setdefault(world, {}).get((role, n), blank) for world, n in agents]
        state = tuple(np.concatenate(part, axis=1) for part in zip(*kept, strict=True))
        actions, state = self._model.predict(batch, state=state, deterministic=True, **given)
        for row, (world, agent) in enumerate(agents):
            self._states[world][role, agent] = [part[:, row : row + 1] for part in state]
        return np.asarray(actions)

    def _scaled(self, role: Role, envs: Sequence[Any]) -> tuple[bool, bool]:
        """Whether its observations were scaled, and whether its actions were."""
        observed, acted = self._model.observation_space, self._model.action_space
        owners = [*envs, self._model]
        marks = {normalize_of(each.observation_space) for each in owners} - {None}
        normalize = marks.pop() if len(marks) == 1 else None
        unwrapped = envs[-1] if envs and isinstance(envs[-1], gymnasium.Env) else None
        if not normalize and unwrapped is not None and _spaces(unwrapped) == (observed, acted):
            # Nothing rescaled it, so other bounds only mean other options of the source.
            check_action_kind(acted, role)
            return False, False
        scaled = observes_scaled(observed, role, normalize)
        if scaled is None:
            say_mended(
                f"{self._name} does not tell whether its observations were scaled, so it is shown"
                f" them scaled, as a face does by default; to be sure, {_WITH_ITS_ENV}"
            )
        return scaled is not False, acts_scaled(acted, role)

    def _check_wrappers(self, envs: Sequence[Any]) -> None:
        """A wrapper that changes the spaces shows in them. These do not."""
        for each in envs:
            if isinstance(each, gymnasium.wrappers.NormalizeObservation):
                raise InputError(
                    "it was trained under NormalizeObservation, whose statistics each environment"
                    " keeps to itself; use VecNormalize, or give a function that normalises an"
                    " observation and calls predict"
                )
            if isinstance(each, _CHANGING) and _spaces(each) == _spaces(each.env):
                say_mended(
                    f"{self._name} was trained under {type(each).__name__}, and acts as it did"
                    " only if the source has that wrapper too"
                )

    def _check_needs_no_statistics(self, simulator: Simulator, has_env: bool) -> None:
        model = self._model
        off_policy = _is(model, "OffPolicyAlgorithm")
        if not _is(model, "BaseAlgorithm") or (off_policy and has_env):
            return
        saved = LastObservations(
            model.observation_space,
            model._last_obs,
            model._last_original_obs,
            off_policy,
            model.num_timesteps,
            model._episode_num,
        )
        normalized = was_normalized(saved, simulator, next(iter(self._observers.values())))
        if normalized:
            raise InputError(
                f"it {'seems to have been' if off_policy else 'was'} trained under VecNormalize,"
                f" and has not got the statistics; {_WITH_ITS_ENV}. VecNormalize.load gives a"
                " saved one back"
            )
        if normalized is None:
            say_mended(
                f"{self._name} does not tell whether it was trained under VecNormalize, and is"
                f" taken not to have been; to be sure, {_WITH_ITS_ENV}"
            )


def _nested_envs(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the first environment, as far as they are in this process."""
    while env is not None:
        yield env
        held = vars(env)
        if isinstance(env, gymnasium.Env):
            env = env.env if isinstance(env, gymnasium.Wrapper) else None
        else:
            env = held["venv"] if "venv" in held else next(iter(held.get("envs", ())), None)


def _spaces(env: Any) -> tuple[Any, Any]:
    return env.observation_space, env.action_space


def _is(thing: object, name: str) -> bool:
    return any(
        each.__name__ == name and each.__module__.startswith("stable_baselines3")
        for each in type(thing).__mro__
    )
