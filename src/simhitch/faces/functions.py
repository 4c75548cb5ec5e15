"""Any source as another library's environment.

Each face takes the source's options, as keywords or in `options`, and `workers` and `timeout`
as `make` does. Numeric fields form one flat Box in declared order: scaled for a learner,
or physical with `normalize=False`. `reset(options={"start": {...}})` fixes a start.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from gymnasium.vector import AutoresetMode

from simhitch.contract import InputError, unknown
from simhitch.execution.resolve import make
from simhitch.loading.extras import needs
from simhitch.loading.user_code import check_count
from simhitch.sources.registry import feature, locate
from simhitch.sources.source import Source
from simhitch.targets.gymnasium import GymnasiumFace
from simhitch.targets.spaces import render_metadata
from simhitch.targets.vector import VectorFace

if TYPE_CHECKING:
    from simhitch.faces.rllib.environment import RllibFace
    from simhitch.targets.aec import AecFace
    from simhitch.targets.pettingzoo import ParallelFace
    from simhitch.targets.sb3 import Sb3Face

Face = TypeVar("Face")


def to_gymnasium(
    source: Any, *, normalize: bool = True, render_mode: str | None = None, **options: Any
) -> GymnasiumFace:
    """A `gymnasium.Env`."""
    return _face(GymnasiumFace, source, normalize, render_mode, _one_world(options))


# `gymnasium.make` reads an entry point's render modes, to offer "rgb_array_list" and "human" too.
vars(to_gymnasium)["metadata"] = render_metadata()


def to_vector(
    source: Any,
    *,
    worlds: int = 1,
    normalize: bool = True,
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> VectorFace:
    """A `gymnasium.vector.VectorEnv`, with a sub-environment for each agent of each world."""
    face = partial(VectorFace, autoreset_mode=autoreset_mode)
    return _face(face, source, normalize, render_mode, options | {"worlds": worlds})


def to_sb3(
    source: Any,
    *,
    worlds: int = 1,
    normalize: bool = True,
    render_mode: str | None = None,
    **options: Any,
) -> "Sb3Face":
    """A Stable-Baselines3 `VecEnv`, with a sub-environment for each agent of each world."""
    with needs("sb3", "to_sb3"):
        from simhitch.targets.sb3 import Sb3Face
    return _face(Sb3Face, source, normalize, render_mode, options | {"worlds": worlds})


def to_rllib(
    source: Any,
    *,
    worlds: int | None = None,
    normalize: bool = True,
    masks: bool | None = None,
    **options: Any,
) -> "RllibFace":
    """A `MultiAgentEnv`. With one agent, a `gymnasium.Env` or, given `worlds`, a `VectorEnv`.

    With `masks`, an observation is a dict of "observations" and "action_mask". By default that is
    so if the source gives a mask with an episode's first decision.
    """
    from simhitch.faces.rllib.environment import open_face

    return open_face(source, 0, worlds=worlds, normalize=normalize, masks=masks, **options)


def to_pettingzoo(
    source: Any, *, normalize: bool = True, render_mode: str | None = None, **options: Any
) -> "ParallelFace":
    """A `pettingzoo.ParallelEnv`."""
    with needs("pettingzoo", "to_pettingzoo"):
        from simhitch.targets.pettingzoo import ParallelFace
    return _face(ParallelFace, source, normalize, render_mode, _one_world(options))


def to_aec(
    source: Any, *, normalize: bool = True, render_mode: str | None = None, **options: Any
) -> "AecFace":
    """A `pettingzoo.AECEnv`, in which agents take turns."""
    with needs("pettingzoo", "to_aec"):
        from simhitch.targets.aec import AecFace
    return _face(AecFace, source, normalize, render_mode, _one_world(options))


def registered_vector(
    num_envs: int,
    source: str,
    max_episode_steps: int | None = None,
    normalize: bool = True,
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> VectorFace:
    """What `gymnasium.make_vec` calls for a built-in. As in `make`, -1 steps is no limit."""
    unlimited = max_episode_steps in (None, -1)
    limit = None if unlimited else check_count("max_episode_steps", max_episode_steps)
    face = partial(VectorFace, autoreset_mode=autoreset_mode, max_episode_steps=limit)
    return _face(face, source, normalize, render_mode, options | {"worlds": num_envs})


def _face(
    face: Callable[..., Face],
    source: Any,
    normalize: bool,
    render_mode: str | None,
    options: dict[str, Any],
) -> Face:
    if render_mode not in (None, "rgb_array"):
        raise unknown("render mode", render_mode, ["rgb_array"])
    if render_mode and _takes_render_mode(source):
        options = options | {"render_mode": render_mode}
    simulator = make(source, **options)
    try:
        return face(simulator, normalize=normalize, render_mode=render_mode)
    except BaseException:
        simulator.close()
        raise


def _one_world(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("worlds", 1) != 1:
        raise InputError("this face is one world; for a batch, use to_vector or to_sb3")
    return options


def _takes_render_mode(source: Any) -> bool:
    """Whether the source is an environment that must be told, when it is made, to draw."""
    origin = Source.of(source).origin
    target = None if feature(origin, "OPAQUE") else locate(origin, {})
    if not callable(target) or hasattr(target, "advance"):
        return False
    parameters = inspect.signature(target).parameters.values()
    return any(each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters)
