import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simhitch
from simhitch import InputError, SimulatorError
from simhitch.contract import AGENT, TERMINATED, Actions
from simhitch.sims.reactor.dynamics import advance
from simhitch.sims.reactor.rules import Tracking

DATA = Path(__file__).parent / "data"
EPISODES = json.loads((DATA / "episodes.json").read_text(encoding="utf-8"))
STARTS = pd.read_csv(DATA / "initial_states.csv")
STEADY_ACTION = np.array([26.85, 0.1])


def start_at(cA, T, h):
    return {"start": {"cA": cA, "T": T, "h": h}}


def test_single_steps_match_the_reference():
    table = pd.read_csv(DATA / "transitions.csv")
    envs = simhitch.to_vector("reactor", worlds=len(table), normalize=False)
    envs.reset(options=start_at(*table[["cA", "T", "h"]].to_numpy().T))
    seen, _, terminated, _, info = envs.step(table[["Tc", "qout"]].to_numpy())

    outcome = np.select(
        [~terminated, seen[:, 2] <= 1e-8, seen[:, 1] >= 100, seen[:, 2] >= 1],
        ["inside", "dry", "temperature", "overflow"],
        "unexplained",
    )
    assert outcome.tolist() == table.ref_outcome.tolist()
    assert np.array_equal(info["failed"], terminated)
    error = np.abs(seen - table[["ref_cA", "ref_T", "ref_h"]].to_numpy())[~terminated]
    assert (error.max(axis=0) < [2e-5, 2e-3, 1e-7]).all()


def test_no_reactor_that_is_given_up_would_have_come_back():
    rng = np.random.default_rng(0)
    count = 50_000
    state = np.array(
        [rng.random(count), rng.uniform(60, 100, count), 10 ** rng.uniform(-3, 0, count)]
    )
    action = np.full(count, 15.0), rng.uniform(0.05, 0.2, count)
    given_up = advance(state, *action, 1e-5, Tracking.runaway)[1] >= Tracking.runaway
    assert given_up.sum() > 1000
    assert advance(state, *action, 1e-5, np.inf)[1, given_up].min() > 110


@pytest.mark.parametrize("episode", EPISODES[:17], ids=lambda episode: str(episode["id"]))
def test_smpl_rules_match_the_original(episode):
    settings = ("normalize", "dense_reward", "compute_diffs_on_reward")
    env = simhitch.to_gymnasium("reactor", rules="smpl", **{k: episode[k] for k in settings})
    env.reset(options=start_at(*episode["initial_state"]))
    _, rewards, terminated, truncated, _ = zip(*map(env.step, episode["actions"]), strict=True)

    np.testing.assert_allclose(rewards, episode["ref_rewards"], rtol=2e-5, atol=2e-6)
    assert list(truncated) == episode["timeout"]
    assert (np.array(terminated) | truncated).tolist() == episode["done"]
    assert not (terminated[-1] and truncated[-1])


@pytest.mark.parametrize("name", ["steady", "pid"])
def test_baselines_score_as_the_originals_do(name):
    starts = DATA / "initial_states.csv"
    result = simhitch.compare("reactor", [name], starts=starts, rules="smpl")[name]
    assert result.median == pytest.approx(STARTS[f"{name}_return"].median(), rel=0.01)
    # Under pid, start 178 comes so near a runaway that the original's integration error decides it.
    assert set(STARTS.id[result.terminated != (STARTS[f"{name}_end"] != "timeout")]) <= {178}


def test_mpc_scores_as_the_original_does():
    few = STARTS[:2]
    starts = {name: few[name].to_numpy() for name in ("cA", "T", "h")}
    result = simhitch.compare("reactor", ["mpc"], starts=starts, rules="smpl")["mpc"]
    np.testing.assert_allclose(result.returns, few.mpc_return, rtol=0.02)


def test_mpc_takes_a_horizon_and_weights():
    timid = "mpc(horizon=3, weights=[0, 1e-9, 0], action_weights=100)"
    result = simhitch.compare("reactor", ["mpc(horizon=3)", timid, "steady"], episodes=1, horizon=9)
    assert result[timid].mean == pytest.approx(result["steady"].mean, rel=1e-3)
    assert result["mpc(horizon=3)"].mean != pytest.approx(result["steady"].mean, rel=1e-2)
    with pytest.raises(InputError, match="weights must be one number or 3"):
        simhitch.compare("reactor", ["mpc(weights=[1, 2])"])


@pytest.mark.parametrize("rules", ["default", "smpl"])
def test_it_conforms(rules):
    simhitch.assert_conforms("reactor", rules=rules)


def test_crashing_never_pays():
    result = simhitch.compare("reactor", ["random", "steady", "pid"], episodes=300, horizon=30)
    returns = np.concatenate([each.returns for each in result.controllers])
    crashed = np.concatenate([each.terminated for each in result.controllers])
    assert returns[crashed].max() < returns[~crashed].min()


def test_the_default_reward_does_not_depend_on_the_start():
    travelled, placed = (simhitch.to_gymnasium("reactor", normalize=False) for _ in range(2))
    travelled.reset(seed=1)
    state, *_ = travelled.step(STEADY_ACTION)
    placed.reset(options=start_at(*state))
    assert placed.step(STEADY_ACTION)[1] == pytest.approx(travelled.step(STEADY_ACTION)[1], 1e-5)


def test_random_starts_fill_the_start_box():
    seen, _ = simhitch.to_vector("reactor", worlds=4000, normalize=False).reset(seed=0)
    np.testing.assert_allclose(seen.min(axis=0), [0.6145, 35.94, 0.4613], rtol=2e-3)
    np.testing.assert_allclose(seen.max(axis=0), [1, 66.75, 0.8567], rtol=2e-3)
    assert np.mean(seen[:, 0] == 1) == pytest.approx(0.27, abs=0.03)


def test_a_users_own_reward_and_ending():
    env = simhitch.to_gymnasium(
        "reactor",
        normalize=False,
        reward=lambda T, failed: -500 if failed else -abs(T - 50),
        terminated=lambda h: h < 0.5,
    )
    env.reset(options=start_at(0.9, 45, 0.6))
    seen, reward, terminated, *_ = env.step([20, 0.2])
    assert reward == pytest.approx(seen[1] - 50, abs=1e-5) and not terminated
    assert env.step([20, 0.2])[1:] == (-500, True, False, {"failed": 1})


def test_a_users_own_ending_is_a_failure():
    env = simhitch.to_gymnasium("reactor", terminated=lambda T: T > 0)
    env.reset()
    assert env.step([0, 0])[1:3] == (-100, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "smlp"}, "did you mean 'smpl'"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"dense_reward": False}, 'need rules="smpl"'),
        ({"horizn": 5}, "did you mean 'horizon'"),
        ({"reward": lambda cA, Tcc: 0}, "did you mean 'Tc'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        simhitch.make("reactor", **options)


def test_an_impossible_start_is_refused():
    with pytest.raises(SimulatorError, match="'h' cannot start at -1"):
        simhitch.to_gymnasium("reactor").reset(options={"start": {"h": -1}})


def test_an_episode_fails_exactly_when_it_breaks_a_declared_limit():
    reactor = simhitch.make("reactor", worlds=64)
    assert str(reactor.spec.sample_time) == "0.1 min"
    rows, rng, broken = (
        reactor.reset(range(64), range(64)).rows[AGENT],
        np.random.default_rng(0),
        set(),
    )
    while len(rows := rows.deciding()):
        action = {"Tc": rng.uniform(25, 35, len(rows)), "qout": 0.05 + rows.world / 500}
        rows = reactor.step({AGENT: Actions(rows.world, rows.agent, action)}).rows[AGENT]
        beyond = {name: limit.excess(rows) > 0 for name, limit in reactor.spec.limits.items()}
        assert np.array_equal(beyond["runaway"] | beyond["level"], rows.status == TERMINATED)
        broken |= {name for name, each in beyond.items() if each.any()}
    assert broken == {"runaway", "level"}
