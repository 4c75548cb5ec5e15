import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from simhitch.contract import LOST, RUNNING, Frame, Rows
from simhitch.stepping.ledger import Ledger

WORLDS = 3
agents = st.tuples(st.integers(0, WORLDS - 1), st.integers(0, 3))
rounds = st.tuples(
    st.dictionaries(agents, st.tuples(st.integers(-9, 9), st.booleans())),
    st.sets(st.integers(0, WORLDS - 1), max_size=1),
)
"""The agents that report, each with a reward and whether it then decides; and the lost worlds."""


def rows_of(reports):
    world, agent = np.array(list(reports), np.int64).reshape(-1, 2).T
    reward = np.array([reward for reward, _ in reports.values()], float)
    return Rows(world, agent, np.zeros(len(world), np.int8), reward, {})


@given(st.lists(rounds, max_size=12))
def test_every_reward_is_counted_once_and_goes_to_the_same_agents_last_decision(story):
    ledger, returns, undecided = Ledger(WORLDS), np.zeros(WORLDS), {}
    for number, (reports, lost) in enumerate(story):
        reports = {agent: each for agent, each in sorted(reports.items()) if agent[0] not in lost}
        state = np.array([LOST if world in lost else RUNNING for world in range(WORLDS)])
        frame = Frame({"any": rows_of(reports)}, np.arange(WORLDS), state, np.zeros(WORLDS))
        closed = ledger.enter(frame).get("any")

        undecided = {agent: when for agent, when in undecided.items() if agent[0] not in lost}
        due = [(*a, undecided.pop(a), each[0]) for a, each in reports.items() if a in undecided]
        outcome = closed and closed.outcome
        got = (
            zip(outcome.world, outcome.agent, closed.memo["when"], outcome.reward, strict=True)
            if closed
            else ()
        )
        assert list(got) == due
        for (world, _), (reward, _) in reports.items():
            returns[world] += reward
        assert ledger.returns.tolist() == returns.tolist()

        if deciding := {agent: each for agent, each in reports.items() if each[1]}:
            ledger.decide("any", rows_of(deciding), {"when": np.full(len(deciding), number)})
            undecided |= dict.fromkeys(deciding, number)
