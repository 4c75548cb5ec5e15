"""Bookkeeping of whole episodes, for the jobs that play a plan."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from simhitch.contract import Array, Column, Values, join, take
from simhitch.stepping.rollout import Ended, Plan


def slices(plan: Plan, size: int) -> list[Plan]:
    """The plan's episodes, `size` at a time."""
    firsts = range(0, len(plan.episodes), size)
    return [dataclasses.replace(plan, episodes=plan.episodes[at : at + size]) for at in firsts]


def episode_columns(ended: Sequence[Ended], metrics: Mapping[str, Column]) -> dict[str, Array]:
    """One row for each episode, in order. What a lost episode cannot tell is NaN."""

    def of(each: Ended) -> Values:
        measured = {"return": each.returns} | {
            f"metric.{name}": each.metrics.get(name, np.nan) for name in metrics
        }
        known = {name: np.where(each.lost, np.nan, values) for name, values in measured.items()}
        facts = {"episode": each.episode, "seed": each.seed, "lost": each.lost}
        return facts | {"steps": each.decisions} | known

    columns = join([of(each) for each in ended])
    return take(columns, np.argsort(columns["episode"]))


def steps_within(lives: Array) -> Array:
    """For sorted labels, each row's place among those with the same label."""
    steps: Array = np.arange(len(lives)) - np.searchsorted(lives, lives)
    return steps
