"""Stable-Baselines3 keeps the networks, losses and optimisers. We supply the experience."""

from simhitch.training.learner import Job, Learner
from simhitch.training.sb3.off_policy import DqnStudent, SacStudent
from simhitch.training.sb3.ppo import PpoStudent
from simhitch.training.sb3.school import School
from simhitch.training.sb3.student import Student

_STUDENTS: dict[str, type[Student]] = {"ppo": PpoStudent, "sac": SacStudent, "dqn": DqnStudent}


def sb3_learner(job: Job) -> Learner:
    return School(job, _STUDENTS[job.settings.algo])
