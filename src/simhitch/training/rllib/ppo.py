"""RLlib's PPO, with one module for each role."""

import itertools
import logging
import math
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec

from simhitch.contract import TERMINATED, Array, Simulator
from simhitch.encoding.codec import ObservationCodec
from simhitch.policy.role import RolePolicy
from simhitch.training.advantages import value_offset
from simhitch.training.learner import Iteration, Learner, Problem, State, part, prefixed
from simhitch.training.networks import threads_for
from simhitch.training.rllib.module import RoleModule
from simhitch.training.rllib.runner import Experience, Request, module_ids
from simhitch.training.rllib.sampling import sampler
from simhitch.training.scaling import CLIP, Scaler, warmed_scaler
from simhitch.training.settings import Settings
from simhitch.training.warmup import Warmup

_FIGURES = ("policy_loss", "vf_loss", "vf_explained_var", "entropy")


class RllibLearner(Learner):
    roles: dict[str, "_ModuleLearner"]

    def __init__(self, problem: Problem, simulator: Simulator, warmup: Warmup) -> None:
        super().__init__(problem, warmup)
        simulator.close()  # each runner opens its own
        self._settings, self._requests = problem.settings, itertools.count()
        learns = problem.settings.learn_scaling
        with ExitStack() as held:
            _quieten(held)
            torch.manual_seed(problem.seed)
            np.random.seed(problem.seed)  # which RLlib shuffles with
            config = _config(problem)
            self._learner = config.learner_class(config=config, module_spec=config.rl_module_spec)
            self._learner.build()
            self.roles = {
                role: _ModuleLearner(
                    self._learner, module, problem.settings, warmed_scaler(warmup, role, learns)
                )
                for role, module in module_ids(problem.spec.roles).items()
            }
            if problem.state is not None:
                for role, learner in self.roles.items():
                    learner.restore(part(role, problem.state))
            held.enter_context(threads_for(self._learner.module.values()))
            self._sampler = held.enter_context(sampler(problem, config))
            self._held = held.pop_all()

    def learn(self, progress: float, most: int) -> Iteration:
        iteration = Iteration()
        request = Request(
            self._sampler.problem,
            next(self._requests),
            wanted=self._settings.rollout,
            most=most,
            weights=self._learner.module.get_state(),
            codecs={role: each.scaler.codec() for role, each in self.roles.items()},
        )
        batches, lost = self._sampler.serve(request)
        iteration.steps += sum(each.steps for each in batches)
        iteration.lost += lost
        iteration.count(ended for each in batches for ended in each.ended)
        for role, learner in self.roles.items():
            if experience := [each.experience[role] for each in batches if role in each.experience]:
                for each in experience:
                    self.seen[role].observe(each.observed)
                figures = learner.update(experience, progress)
                iteration.log |= {f"{role}/{name}": value for name, value in figures.items()}
        return iteration

    def close(self) -> None:
        self._held.close()


class _ModuleLearner:
    """One role's module in the learner. It is updated by itself, so that a role which seldom
    decides is not overfitted to fill the minibatches of one that often does.
    """

    def __init__(self, learner: Any, module_id: str, settings: Settings, scaler: Scaler) -> None:
        self.scaler = scaler
        self._learner, self._id, self._settings = learner, module_id, settings
        self._module = learner.module[module_id]
        self._optimizer = learner.get_optimizer(module_id)
        self._returns = RunningMeanStd(epsilon=0)  # type: ignore[no-untyped-call]

    def update(self, experience: list[Experience], progress: float) -> dict[str, float]:
        settings, codec, returns = self._settings, self.scaler.codec(), self._returns
        for each in experience:
            self.scaler.observe(each.observed)
            if settings.learn_scaling:
                returns.update(each.returns(settings.gamma))  # type: ignore[no-untyped-call]
        scale = math.sqrt(returns.var + returns.mean**2) or 1
        self._level_critic(experience, codec, scale)
        episodes = [one for each in experience for one in each.episodes(self._id, codec, scale)]
        rows = sum(len(each) + 1 for each in episodes)  # RLlib adds one for the last value
        for group in self._optimizer.param_groups:
            group["lr"] = settings.learning_rate * (1 - progress)
        results = self._learner.update(
            episodes=episodes,
            num_epochs=settings.epochs,
            minibatch_size=min(max(rows // settings.minibatches, 64), rows),
            shuffle_batch_per_epoch=True,
        )
        return {name: float(results[self._id][name]) for name in _FIGURES}

    @torch.no_grad()
    def _level_critic(
        self, experience: list[Experience], codec: ObservationCodec, reward_scale: float
    ) -> None:
        def values(observations: Array) -> Any:
            return self._module.critic(torch.tensor(observations)).numpy()[:, 0]

        gamma, errors = self._settings.gamma, []
        for each in experience:
            following = values(codec.encode(each.observed)) * (each.status != TERMINATED)
            now = values(each.decisions[Columns.OBS])
            errors.append(each.reward / reward_scale + gamma * following - now)
        goes_on = np.concatenate([each.status != TERMINATED for each in experience])
        self._module.critic[-1].bias += value_offset(np.concatenate(errors), gamma * goes_on)

    def policy(self) -> RolePolicy:
        scaling = self.scaler.codec().scaling
        return RolePolicy(self._module.role, scaling, CLIP, self._module.network())

    def state(self) -> State:
        moments, returns = self._optimizer.state_dict()["state"], self._returns
        tensors = prefixed("module", self._module.state_dict())
        for index, each in moments.items():
            tensors |= prefixed(f"optimizer/{index}", each)
        return {
            **{name: np.array(torch.as_tensor(each).numpy()) for name, each in tensors.items()},
            **prefixed("scaler", self.scaler.state()),
            "returns": np.array([returns.count, returns.mean, returns.var]),
        }

    def restore(self, state: State) -> None:
        self.scaler.restore(part("scaler", state))
        self._returns.count, self._returns.mean, self._returns.var = state["returns"]
        self._module.set_state(part("module", state))
        saved = self._optimizer.state_dict()
        for path, array in part("optimizer", state).items():
            index, key = path.split("/")
            saved["state"].setdefault(int(index), {})[key] = torch.tensor(array)
        self._optimizer.load_state_dict(saved)


def _config(problem: Problem) -> Any:
    settings = problem.settings
    modules = {
        module: RoleModule.spec(problem.spec.roles[role], settings)
        for role, module in module_ids(problem.spec.roles).items()
    }
    return (
        PPOConfig()
        .env_runners(num_env_runners=0)
        .multi_agent(policies=set(modules), policy_mapping_fn=lambda module, *_, **__: module)
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
        .fault_tolerance(delay_between_env_runner_restarts_s=0)
        .training(
            lr=settings.learning_rate,
            gamma=settings.gamma,
            lambda_=settings.gae_lambda,
            clip_param=settings.clip_range,
            entropy_coeff=settings.entropy,
            # As in the PPO that the same settings drive in Stable-Baselines3.
            use_kl_loss=False,
            vf_loss_coeff=0.5,
            vf_clip_param=math.inf,
            grad_clip=0.5,
        )
    )


def _quieten(held: ExitStack) -> None:
    """RLlib's notices are about its own API, which the user of `train` never sees."""
    logger = logging.getLogger("ray")
    held.callback(logger.setLevel, logger.level)
    logger.setLevel(logging.ERROR)
