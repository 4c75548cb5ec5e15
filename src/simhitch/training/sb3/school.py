"""Runs the simulator for one student of each role."""

import time
from contextlib import ExitStack

from stable_baselines3.common.utils import set_random_seed

from simhitch.stepping.rollout import Plan, Rollout
from simhitch.training.learner import Job, Learner, Lesson, part
from simhitch.training.networks import threads_for
from simhitch.training.sb3.student import Student
from simhitch.training.scaling import EVERY_EPISODE, warm_up

_ROUND_SECONDS = 2.0  # off-policy; only the bar and the checkpoints depend on it


class School(Learner):
    _students: dict[str, Student]

    def __init__(self, job: Job, student: type[Student]) -> None:
        self._settings = job.settings
        self._on_policy = student.on_policy
        self._lesson = Lesson()
        with ExitStack() as held:
            simulator = held.enter_context(job.open())
            warmup = warm_up(simulator, job)
            self._lesson.steps = warmup.steps
            set_random_seed(job.seed)
            self._students = {
                name: student(role, job.settings, warmup.scalers[name])
                for name, role in job.spec.roles.items()
            }
            for name, each in self._students.items():
                if job.state is not None:
                    each.restore(part(name, job.state))
                each.begin(
                    [p.transitions[name] for p in warmup.experience if name in p.transitions]
                )
            for progress in warmup.experience:
                self._lesson.count(progress.ended)
            held.enter_context(threads_for(each.model.policy for each in self._students.values()))
            self._rollout = Rollout(simulator, Plan(job.seed, EVERY_EPISODE))
            self._lesson.count(self._rollout.start().ended)
            self._held = held.pop_all()

    def learn(self, steps_done: int) -> Lesson:
        lesson, total, began = self._lesson, self._settings.steps, time.monotonic()
        while lesson.steps < self._settings.rollout:
            deciding = sum(map(len, self._rollout.deciding.values()))
            if steps_done + lesson.steps + deciding > total:
                break
            progress = (steps_done + lesson.steps) / total
            self._step(progress)
            lesson.steps += deciding
            if not self._on_policy:
                self._study(progress)
                if time.monotonic() - began > _ROUND_SECONDS:
                    break
        if lesson.steps:
            self._study(steps_done / total)
        for role, student in self._students.items():
            figures = student.model.logger.name_to_value
            lesson.log |= {f"{role}/{name}": float(value) for name, value in figures.items()}
        self._lesson = Lesson()
        return lesson

    def close(self) -> None:
        self._held.close()

    def _step(self, progress: float) -> None:
        actions, memos = {}, {}
        for role, rows in self._rollout.deciding.items():
            actions[role], memos[role] = self._students[role].act(rows, progress)
        brought = self._rollout.advance(actions, memos)
        for role, transitions in brought.transitions.items():
            self._students[role].note(transitions)
        self._lesson.count(brought.ended)

    def _study(self, progress: float) -> None:
        for student in self._students.values():
            student.study(progress)
