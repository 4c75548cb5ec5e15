"""The default learner: PPO (Schulman and others, 2017) on JAX, acting through the NumPy runtime."""

from contextlib import ExitStack

from threadpoolctl import threadpool_limits

from simhitch.contract import Set, Simulator
from simhitch.jax_setup import start_jax
from simhitch.training.architecture import has_branch
from simhitch.training.learner import Learner, Problem
from simhitch.training.local import LocalLearner
from simhitch.training.ppo.role import PpoLearner
from simhitch.training.warmup import Warmup


def ppo_learner(problem: Problem, simulator: Simulator, warmup: Warmup) -> Learner:
    fields = [each for role in problem.spec.roles.values() for each in role.observation.values()]
    start_jax(threads=None if any(has_branch(e) and not isinstance(e, Set) for e in fields) else 1)
    with ExitStack() as held:
        held.enter_context(threadpool_limits(1, "blas"))  # more only spin, on matrices so small
        roles = {name: PpoLearner(name, problem, warmup) for name in problem.spec.roles}
        return LocalLearner(problem, simulator, warmup, roles, held.pop_all())
