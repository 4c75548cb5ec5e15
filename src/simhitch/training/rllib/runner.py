"""An env runner on the ledger: batched simulators stay batched, whatever their agents do."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from simhitch.contract import TERMINATED, Array, Rows, Values, join, take
from simhitch.encoding.codec import ObservationCodec
from simhitch.randomness.seeds import episode_seeds
from simhitch.stepping.ledger import Transitions
from simhitch.stepping.rollout import EVERY_EPISODE, Ended, Plan, Rollout
from simhitch.targets.rllib.masks import MASK
from simhitch.training.advantages import Trajectories
from simhitch.training.learner import Problem


@dataclass(frozen=True)
class Request:
    """All that a runner needs for a round, so that one which has just restarted can serve it."""

    problem: Callable[[], Problem]
    number: int
    wanted: int
    most: int
    weights: Mapping[str, Any]
    codecs: Mapping[str, ObservationCodec]


@dataclass(frozen=True)
class Experience:
    """One role's decisions, in the order that their outcomes came."""

    decisions: Values
    """RLlib's columns as they were at each decision."""
    episode: Array
    agent: Array
    status: Array
    reward: Array
    observed: Values
    """The same agent's next observation."""

    @classmethod
    def of(cls, parts: list[Transitions]) -> "Experience":
        decisions = join([each.memo for each in parts])
        outcomes = [each.outcome for each in parts]
        return cls(
            decisions,
            decisions.pop("episode"),
            np.concatenate([each.agent for each in outcomes]),
            np.concatenate([each.status for each in outcomes]),
            np.concatenate([each.reward for each in outcomes]),
            join([each.observation for each in outcomes]),
        )

    def returns(self, gamma: float) -> Array:
        return Trajectories(self.episode, self.agent).discounted_sums(self.reward, gamma)

    def episodes(self, module: str, codec: ObservationCodec, reward_scale: float) -> Iterator[Any]:
        """Each agent's own decisions, as RLlib's learners take them."""
        order = np.lexsort((self.agent, self.episode))
        changes = np.diff(self.episode[order]) | np.diff(self.agent[order])
        runs = np.split(order, np.flatnonzero(changes) + 1)
        finals = codec.encode(take(self.observed, np.array([run[-1] for run in runs])))
        for run, final in zip(runs, finals, strict=True):
            columns, terminated = take(self.decisions, run), self.status[run[-1]] == TERMINATED
            episode = SingleAgentEpisode(
                observations=np.vstack([columns.pop(Columns.OBS), final]),
                infos=[{}] * (len(run) + 1),
                actions=columns.pop(Columns.ACTIONS),
                rewards=(self.reward[run] / reward_scale).astype(np.float32),
                terminated=bool(terminated),
                truncated=not terminated,  # by a time limit, a loss, or the end of the round
                extra_model_outputs=columns,
                len_lookback_buffer=0,
                agent_id=module,
                module_id=module,
            )
            episode.multi_agent_episode_id = episode.id_
            yield episode


@dataclass
class Samples:
    steps: int = 0
    ended: list[Ended] = field(default_factory=list)
    experience: dict[str, Experience] = field(default_factory=dict)
    """By role."""


def module_ids(roles: Mapping[str, Any]) -> dict[str, str]:
    """Numbered, because RLlib does not take every name that a role can have."""
    return {role: f"role_{number}" for number, role in enumerate(roles)}


class LedgerRunner(EnvRunner):  # type: ignore[misc]
    """RLlib's own runners step a multi-agent world at a time, and revisit at every step each
    agent that it ever had.
    """

    def __init__(self, *, config: Any, **rest: Any) -> None:
        super().__init__(config=config, **rest)
        self.module = config.rl_module_spec.build()
        self._rollout: Rollout | None = None

    def sample(self, *, request: Request) -> Samples:
        samples, noted = Samples(), {role: list[Transitions]() for role in request.codecs}
        self.module.set_state(request.weights)
        if self._rollout is None:
            self._rollout = self._open(request)
            samples.ended += self._rollout.start().ended
        modules = module_ids(request.codecs)
        while samples.steps < request.wanted:
            deciding = self._rollout.deciding
            if (steps := samples.steps + sum(map(len, deciding.values()))) > request.most:
                break
            actions, memos = {}, {}
            for role, rows in deciding.items():
                module = self.module[modules[role]]
                actions[role], memos[role] = _explore(module, request.codecs[role], rows)
            progress = self._rollout.advance(actions, memos)
            for role, transitions in progress.transitions.items():
                noted[role].append(transitions)
            samples.steps = steps
            samples.ended += progress.ended
        samples.experience = {role: Experience.of(each) for role, each in noted.items() if each}
        return samples

    def stop(self) -> None:
        if self._rollout is not None:
            self._rollout.simulator.close()

    def assert_healthy(self) -> None:
        """The simulator opens with the first request, so that its errors can be explained."""

    def get_spaces(self) -> dict[str, Any]:
        modules = self.module.items()
        return {name: (each.observation_space, each.action_space) for name, each in modules}

    def _open(self, request: Request) -> Rollout:
        problem, runners, index = (
            request.problem(),
            self.num_workers or 1,
            (self.worker_index or 1) - 1,
        )
        # With the request's number in the seed, a restarted runner repeats no episode.
        seed = int(episode_seeds(problem.seed, request.number * runners + index)[0])
        torch.manual_seed(seed)
        worlds = len(range(index, problem.settings.worlds, runners))
        return Rollout(problem.open(worlds), Plan(seed, EVERY_EPISODE))


def _explore(module: Any, codec: ObservationCodec, rows: Rows) -> tuple[Values, Values]:
    """Sampled actions, and the memo that is to come back with their outcomes."""
    memo = {Columns.OBS: codec.encode(rows.observation)}
    if module.codec.discrete:
        memo[MASK] = module.codec.mask(rows.allowed, len(rows))
    batch = {name: torch.from_numpy(column) for name, column in memo.items()}
    inputs = module.forward_exploration(batch)[Columns.ACTION_DIST_INPUTS].detach()
    distribution = module.get_exploration_action_dist_cls().from_logits(inputs)
    actions = distribution.sample()
    memo[Columns.ACTION_DIST_INPUTS] = inputs.numpy()
    memo[Columns.ACTION_LOGP] = distribution.logp(actions).numpy()
    memo[Columns.ACTIONS] = actions.numpy()
    return module.codec.decode(memo[Columns.ACTIONS], rows.allowed), memo
