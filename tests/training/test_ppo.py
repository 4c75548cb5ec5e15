"""Our own learner, on problems small enough to know the answer to."""

import gymnasium
import jax
import numpy as np
import pettingzoo
import pytest

import simhitch
from simhitch import Choice, Integer, Real, Set, control, limit, observed, state, uncertain
from simhitch.contract import Role
from simhitch.encoding.codec import ObservationCodec, declared_scaling
from simhitch.execution.runtime import Runtime
from simhitch.policy import Policy
from simhitch.sources.source import Source
from simhitch.training.action_ranges import action_ranges, useful_part
from simhitch.training.advantages import without_luck
from simhitch.training.architecture import has_branch
from simhitch.training.learner import Problem
from simhitch.training.markov import useful_lags
from simhitch.training.ppo import network, ppo_learner
from simhitch.training.ppo.exploration import Exploration
from simhitch.training.settings import Settings, choose_settings, fitted_settings
from simhitch.training.warmup import warm_up
from tests.strategies import values_of


def learnt(source, steps, seed=0, options=None, **given):
    """The learner alone, with no files, rivals or report."""
    given = {"steps": steps, **given}
    spec = simhitch.make(source, options=options).spec
    settings = choose_settings(spec, 0, given)
    simulator = simhitch.make(source, worlds=settings.worlds, options=options)
    warmup = warm_up(simulator, seed + 100, *settings.warmup_range())
    settings = fitted_settings(settings, warmup, given, "simhitch")
    problem = Problem(Source(source), Runtime(), spec, settings, seed)
    learner, done = ppo_learner(problem, simulator, warmup), 0
    while more := learner.learn(done / steps, steps - done).steps:
        done += more
    learner.close()
    return learner


def policy_of(learner):
    return Policy(learner.policies())


class Wage(gymnasium.Env):
    """Pays 1 for its single step."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        return np.float32([0.5]), {}

    def step(self, action):
        return np.float32([0.5]), 1.0, self.terminates, not self.terminates, {}


@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 1 / (1 - 0.75))])
def test_a_time_limit_is_bootstrapped_and_a_termination_is_not(terminates, value):
    (role,) = learnt(Wage, 4000, options={"terminates": terminates}, gamma=0.75).roles.values()
    inputs, _ = role.policy().observe({"observation": np.float32([[0.5]])}, np.zeros((1, 0)))
    assert role.critic()(inputs).item() == pytest.approx(value, rel=0.01)


class Heater(gymnasium.Env):
    """The demand is to be met. `spare` widens the declared range, and not the useful one."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (1,))

    def __init__(self, unit=1.0, price=1.0, spare=1.0):
        self.action_space = gymnasium.spaces.Box(0, unit * spare, (1,), np.float64)
        self.unit, self.price = unit, price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.demand = self.np_random.uniform(0.2, 0.8)
        return np.float32([self.demand * self.unit]), {}

    def step(self, action):
        cost = self.price * abs(action[0] / self.unit - self.demand)
        return np.float32([self.demand * self.unit]), -cost, True, False, {}


@pytest.mark.parametrize(
    "options",
    [{}, {"unit": 1e-6, "price": 1e-8}, {"unit": 1e9, "price": 1e8}, {"spare": 20.0}],
    ids=str,
)
def test_units_and_a_wide_range_do_not_matter(options):
    unit, demands = options.get("unit", 1), np.linspace(0.25, 0.75, 9)[:, None]
    policy = policy_of(
        learnt(
            Heater, 16_000 * (1 + 2 * ("spare" in options)), options=options, rollout=256, worlds=32
        )
    )
    assert np.abs(policy(demands * unit) / unit - demands).mean() < 0.03  # a constant: 0.14
    assert not policy.has_memory


@pytest.mark.parametrize(("unit", "half_range"), [(1.0, 1), (1e9, 5e8)])
def test_a_huge_bound_is_meant_unless_small_actions_matter(unit, half_range):
    with simhitch.make(Heater, unit=unit, spare=1e9 / unit) as simulator:
        assert action_ranges(simulator, 0)["agent"].scale == [half_range]


class Silo(simhitch.Model, batched=True):
    """The draw is about 10, whatever the feeder could do."""

    level = observed(0, 1e5)
    feed = control(0, 400)
    horizon = 60

    def start(self, rng):
        self.level = rng.uniform(480, 520)

    def advance(self, rng):
        self.level = np.maximum(self.level + self.feed - rng.uniform(8, 12), 0)

    def reward(self):
        return -abs(self.level - 500)


def test_exploration_begins_where_the_range_is_of_use():
    with simhitch.make(Silo, worlds=64) as simulator:
        ranges = action_ranges(simulator, 0)
        part = useful_part(simulator, ranges, 0, 50_000)
        assert useful_part(simulator, ranges, 0, 100) is None  # too few steps to tell
    assert 200 * (1 + part.center) == pytest.approx(10, abs=1.5) and 2 < 200 * part.scale < 60


def test_a_range_that_is_all_of_use_is_left_whole():
    with simhitch.make("Pendulum-v1", worlds=32) as simulator:
        assert useful_part(simulator, action_ranges(simulator, 0), 0, 20_000) is None


def test_worlds_that_play_one_episode_get_opposite_noise():
    worlds = np.arange(5)
    with simhitch.make(Silo, worlds=5) as simulator:
        settings = Settings(worlds=5, repeats=2)
        exploration = Exploration("agent", settings, warm_up(simulator, 0, 50, 50))
        rows = simulator.reset(worlds, worlds).deciding()["agent"]
    exploration.begin(worlds, worlds + 7)  # 8 and 9 share a seed, and so do 10 and 11
    _, noisy = exploration.sample(np.zeros((5, 1)), rows, np.random.default_rng(0))
    assert (noisy[[1, 3]] == -noisy[[2, 4]]).all() and len(np.unique(np.abs(noisy))) == 3


class Cart(simhitch.Model):
    """Its speed is not observed."""

    position = observed()
    speed = state()
    push = control(-1, 1)
    horizon = 30

    def start(self, rng):
        self.position, self.speed = rng.uniform(-1, 1), 0.0

    def advance(self, rng):
        self.speed += 0.3 * self.push
        self.position += 0.5 * self.speed

    def reward(self):
        return -abs(self.position)


class SeenCart(Cart):
    speed = observed()


@pytest.mark.parametrize(("source", "pays"), [(Cart, True), (SeenCart, False), ("reactor", False)])
def test_memory_is_for_what_the_observation_hides(source, pays):
    with simhitch.make(source, worlds=16) as simulator:
        experience = warm_up(simulator, 0, 2048, 2048).experience["agent"]
        assert bool(useful_lags(simulator.spec, "agent", experience)) == pays


@pytest.mark.parametrize("seed", range(3))
def test_only_a_memory_stops_the_cart(seed):
    policies = {
        str(memory): policy_of(learnt(Cart, 20_000, seed, memory=memory))
        for memory in [None] + [False] * (seed == 0)
    }
    result = simhitch.compare(Cart, policies, episodes=20)
    assert policies["None"].has_memory and result["None"].mean > -3
    assert seed or (not policies["False"].has_memory and result["False"].mean < -5)


class Valve(simhitch.Model, batched=True):
    """More flow always pays, and above 0.6 the pressure is too high."""

    flow = observed(0, 1)
    opening = control(0, 1, rate=0.25)
    bursting = limit("flow", high=0.6, chance=0.05)
    horizon = 8

    def start(self, rng):
        self.flow = rng.uniform(0, 0.5)

    def advance(self, rng):
        self.flow = np.clip(self.opening + rng.uniform(-0.05, 0.05), 0, 1)

    def reward(self):
        return self.flow


def test_a_limit_is_kept_though_crossing_it_pays():
    policy = policy_of(learnt(Valve, 80_000))
    result = simhitch.compare(Valve, {"policy": policy}, episodes=200)["policy"]
    assert result.limits["bursting"].rate <= 0.05 and result.mean > 8 * 0.4


class Boiler(simhitch.Model, batched=True):
    """Pressure pays, and its noise has a hundred chances an episode to cross the limit."""

    pressure = observed(0, 1)
    fuel = control(0, 1)
    bursting = limit("pressure", high=0.6, chance=0.05)
    horizon = 100

    def start(self, rng):
        self.pressure = rng.uniform(0.2, 0.5)

    def advance(self, rng):
        self.pressure = np.clip(0.8 * self.pressure + 0.2 * self.fuel + rng.normal(0, 0.02), 0, 1)

    def reward(self):
        return self.pressure


def test_a_noisy_plant_backs_off_from_its_limit(tmp_path):
    run = simhitch.train(
        Boiler, tmp_path, steps=900_000, episodes=500, against="random", check=False
    )
    result = run.comparison["policy"]
    assert result.limits["bursting"].rate <= 0.05 and result.mean > 100 * 0.51
    assert not run.diagnosis.lines


class Tank(simhitch.Model, batched=True):
    level = observed(0, 2, setpoint=1)
    inflow = control(0, 1)
    drain = uncertain(0.3, 0.7)
    horizon = 40

    def start(self, rng):
        self.level = rng.uniform(0.5, 1.5)

    def advance(self, rng):
        self.level = np.clip(self.level + 0.3 * (self.inflow - self.drain), 0, 2)


def test_a_set_point_is_held_whatever_the_uncertain_drain():
    policy = policy_of(learnt(Tank, 120_000))
    result = simhitch.compare(Tank, {"policy": policy}, episodes=50)["policy"]
    assert result.loops["level"].figures["offset"].median < 0.01


class Nim(pettingzoo.AECEnv):
    """Two players take one to three sticks in turn, and whoever takes the last one wins."""

    MOST = 7
    metadata = {"name": "Nim"}  # noqa: RUF012
    possible_agents = ["player_0", "player_1"]  # noqa: RUF012

    def observation_space(self, agent):
        return gymnasium.spaces.Box(0, 1, (self.MOST + 1,))

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(3)

    def observe(self, agent):
        return np.eye(self.MOST + 1, dtype=np.float32)[self.left]

    def reset(self, seed=None, options=None):
        self.left = np.random.default_rng(seed).integers(5, self.MOST + 1)
        self.agents, self.agent_selection = self.possible_agents[:], "player_0"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self.left = max(self.left - action - 1, 0)
        (self.agent_selection,) = set(self.agents) - {mover}
        if not self.left:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()
        return None


def test_a_turn_based_game_is_won():
    """The one winning move leaves a multiple of four."""
    for seed in range(3):
        policy = policy_of(learnt(Nim, 12_000, seed))
        moves = [policy(np.eye(Nim.MOST + 1)[left]) + 1 for left in (7, 6, 5, 3)]
        assert moves == [3, 2, 1, 3]


def test_the_deployed_network_is_the_trained_one():
    fields = {
        "speed": Real(shape=(2,)),
        "cars": Set({"gap": Real(), "lane": Choice(2)}, most=3),
        "gear": Choice(3),
        "aerial": Integer(0, 255, shape=(7, 6, 3)),
    }
    role, rng = Role(fields, {"pedal": Real()}), np.random.default_rng(0)
    weights = jax.tree.map(
        lambda each: rng.normal(0, 0.2, each.shape), network.new_weights(fields, 9, [8, 8, 2], rng)
    )
    deployed, memory = network.to_network(weights, fields), rng.normal(size=(20, 4))
    codec = ObservationCodec(role.observation, declared_scaling(fields), 3)
    inputs = deployed.inputs(codec, values_of(fields, 20, seed=0))
    branched = {name: inputs[name] for name, each in fields.items() if has_branch(each)}
    flat = np.hstack([inputs["speed"], inputs["gear"], memory])
    due = network.forward(weights, flat, branched)
    np.testing.assert_allclose(deployed(inputs, memory), due, atol=1e-4)


def test_luck_that_worlds_share_is_taken_out_of_the_advantages():
    rng, moments = np.random.default_rng(0), np.arange(4000) // 4
    own = rng.normal(size=4000)
    left = without_luck(own + 30 * rng.normal(size=1000)[moments], [moments])
    assert np.corrcoef(left, own)[0, 1] > 0.85
    assert np.corrcoef(without_luck(own, [moments]), own)[0, 1] > 0.99


class Kiln(simhitch.Model):
    """Heat costs now, and pays three times over at the very end."""

    cured, spent = observed(0, 1), observed(0, 1)
    heat = control(Choice(2))
    horizon = 200

    def start(self, rng):
        self.cured = self.spent = 0.0

    def advance(self, rng):
        self.cured, self.spent = self.cured + self.heat / 201, self.spent + 1 / 201

    def reward(self):
        return 3 * self.cured * (self.spent > 0.994) - self.heat / 201


@pytest.mark.parametrize(("source", "least", "most"), [(Cart, 0.85, 0.95), (Kiln, 0.995, 1)])
def test_the_discount_reaches_as_far_as_the_reward(source, least, most):
    with simhitch.make(source, worlds=16) as simulator:
        warmup = warm_up(simulator, 0, 2048, 4000)
    assert least < fitted_settings(Settings(), warmup, {}, "simhitch").gamma < most
