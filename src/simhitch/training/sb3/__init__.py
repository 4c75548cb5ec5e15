"""Stable-Baselines3 keeps the networks, losses and optimisers. We supply the experience."""

from contextlib import ExitStack

from stable_baselines3.common.utils import set_random_seed

from simhitch.contract import Simulator
from simhitch.training.learner import Learner, Problem
from simhitch.training.local import LocalLearner
from simhitch.training.networks import threads_for
from simhitch.training.sb3.model import Sb3Learner
from simhitch.training.sb3.off_policy import Dqn, Sac
from simhitch.training.sb3.ppo import Ppo
from simhitch.training.scaling import warmed_scaler
from simhitch.training.warmup import Warmup

_ALGORITHMS: dict[str, type[Sb3Learner]] = {"ppo": Ppo, "sac": Sac, "dqn": Dqn}


def sb3_learner(problem: Problem, simulator: Simulator, warmup: Warmup) -> Learner:
    settings, roles = problem.settings, {}
    set_random_seed(problem.seed)
    for name, role in problem.spec.roles.items():
        scaler = warmed_scaler(warmup, name, settings.learn_scaling)
        roles[name] = _ALGORITHMS[settings.algo](role, settings, scaler)
        if problem.state is None and name in warmup.experience:
            roles[name].warm_up(warmup.experience[name])
    with ExitStack() as held:
        held.enter_context(threads_for(each.model.policy for each in roles.values()))
        return LocalLearner(problem, simulator, warmup, roles, held.pop_all())
