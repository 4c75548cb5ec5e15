"""Faults of learning in other guises than the corpus has. With `faulty=False` each is sound."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from pettingzoo import AECEnv, ParallelEnv

MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


class Plant(gymnasium.Env):
    """A subclass gives `start`, `advance` (to a reward and an ending) and `observe`."""

    kind = None
    horizon = 40
    action_space = Box(-1, 1, (1,), np.float32)

    def __init__(self, faulty=True):
        self.faulty, self.t = faulty, 0
        self.start(np.random.default_rng(0))
        self.observation_space = self.space_of(self.observe())

    def space_of(self, seen):
        if isinstance(seen, dict):
            return Dict({key: self.space_of(each) for key, each in seen.items()})
        return Discrete(100) if np.isscalar(seen) else Box(-1e4, 1e4, seen.shape, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.start(self.np_random)
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        reward, ended = self.advance(action)
        return self.observe(), float(reward), bool(ended), self.t >= self.horizon, {}


class Grid(Plant):
    action_space = Discrete(4)
    size = 6

    def move(self, action):
        self.cell = np.clip(self.cell + MOVES[action], 0, self.size - 1)

    def start(self, rng):
        self.cell = rng.integers(0, 2, 2)

    def observe(self):
        return np.float32(self.cell)


class Room(Plant):
    """Sound as it stands."""

    def start(self, rng):
        self.air, self.wanted = rng.uniform(15, 25), rng.uniform(18, 23)

    def advance(self, action):
        self.air += 0.1 * (20 + 8 * float(action[0]) - self.air) + self.np_random.normal(0, 0.05)
        return -((self.air - self.wanted) ** 2) - 0.05 * action[0] ** 2, False

    def observe(self):
        return np.float32([self.air, self.wanted])


class HiddenExit(Grid):
    kind = "goal-unobserved"

    def start(self, rng):
        self.cell, self.exit = np.array([2, 2]), tuple(rng.choice([0, 1, 4, 5], 2))

    def advance(self, action):
        self.move(action)
        arrived = tuple(self.cell) == self.exit
        return (10 if arrived else -0.1), arrived

    def observe(self):
        return np.float32(self.cell if self.faulty else [*self.cell, *self.exit])


class HiddenWaypoint(Plant):
    kind = "goal-unobserved"
    action_space = Box(-1, 1, (3,), np.float32)

    def start(self, rng):
        self.tip, self.waypoint = rng.uniform(-1, 1, 3), rng.uniform(-1, 1, 3)

    def advance(self, action):
        before = np.linalg.norm(self.tip - self.waypoint)
        self.tip = self.tip + 0.1 * action
        return before - np.linalg.norm(self.tip - self.waypoint), False

    def observe(self):
        goal = {} if self.faulty else {"goal": np.float32(self.waypoint)}
        return {"tip": np.float32(self.tip), **goal}


class HiddenOrder(Plant):
    kind = "goal-unobserved"
    action_space = Discrete(3)
    horizon = 10

    def start(self, rng):
        self.order, self.last = int(rng.integers(3)), 0

    def advance(self, action):
        self.last = int(action)
        return action == self.order, False

    def observe(self):
        return np.float32([self.last, 0.1 * self.t, *([] if self.faulty else [self.order])])


class HiddenProgramme(Room):
    kind = "goal-unobserved"

    def start(self, rng):
        super().start(rng)
        self.programme = np.repeat(rng.uniform(17, 24, 3), 20)

    def advance(self, action):
        self.wanted = self.programme[self.t]
        return super().advance(action)

    def observe(self):
        return np.float32([self.air, *([] if self.faulty else [self.programme[self.t + 1]])])


class HiddenSpeedLimit(Plant):
    """The goal is drawn again during the episode."""

    kind = "goal-unobserved"

    def start(self, rng):
        self.speed, self.limit = 0.0, 1.0

    def advance(self, action):
        self.speed += 0.5 * (2 * float(action[0]) - self.speed)
        reward = -abs(self.speed - self.limit)
        if self.t % 10 == 1:
            self.limit = self.np_random.uniform(-1.5, 1.5)
        return reward, False

    def observe(self):
        return np.float32([self.speed, *([] if self.faulty else [self.limit])])


class Lagging:
    kind = "obs-lagged"

    def step(self, action):
        before = self.observe()
        after, *rest = super().step(action)
        return before if self.faulty else after, *rest


class LaggingRoom(Lagging, Room):
    pass


class LaggingGrid(Lagging, Grid):
    def advance(self, action):
        self.move(action)
        return -abs(self.cell - 4).sum(), (self.cell == 4).all()


class LaggingCart(Lagging, Plant):
    def start(self, rng):
        self.position, self.speed = rng.uniform(-1, 1, 2)

    def advance(self, action):
        self.speed += 0.1 * float(action[0])
        self.position += 0.1 * self.speed
        return -(self.position**2) - 0.1 * self.speed**2, False

    def observe(self):
        return np.float32([self.position, self.speed])


class LaggingStock(Lagging, Plant):
    action_space = Discrete(5)

    def start(self, rng):
        self.stock = 5

    def advance(self, action):
        self.stock = min(self.stock + int(action), 20)
        sold = min(self.stock, self.np_random.poisson(2))
        self.stock -= sold
        return 3 * sold - action - 0.1 * self.stock, False

    def observe(self):
        return int(self.stock)


class FrozenView(Room):
    kind = "obs-constant"

    def start(self, rng):
        super().start(rng)
        self.view = super().observe()

    def observe(self):
        return self.view.copy() if self.faulty else super().observe()


class RoundedToZero(Room):
    kind = "obs-constant"

    def observe(self):
        return np.float32([self.air // 40 if self.faulty else self.air / 40, self.wanted / 40])


class StaleBattery(Plant):
    kind = "obs-constant"

    def start(self, rng):
        self.charge, self.gauge, self.price = 0.5, 0.5, rng.uniform(0, 1)

    def advance(self, action):
        flow = np.clip(0.2 * action[0], -self.charge, 1 - self.charge)
        self.charge += float(flow)
        reward, self.price = -flow * self.price, self.np_random.uniform(0, 1)
        return reward, False

    def observe(self):
        charge = self.gauge if self.faulty else self.charge
        return {"charge": np.float32([charge]), "price": np.float32([self.price])}


class BlankCamera(Grid):
    kind = "obs-constant"

    def advance(self, action):
        self.move(action)
        return -abs(self.cell - 4).sum(), False

    def observe(self):
        image = np.zeros((24, 24, 1), np.float32)
        (image.copy() if self.faulty else image)[tuple(4 * self.cell)] = 1
        return image


class BlankBoard(Grid):
    kind = "obs-constant"

    def advance(self, action):
        self.move(action)
        arrived = (self.cell == 3).all()
        return arrived, arrived

    def observe(self):
        board = np.zeros((6, 6), np.float32)
        (board.copy() if self.faulty else board)[tuple(self.cell)] = 1
        return board


class LastValve(Plant):
    kind = "action-part-ignored"
    action_space = MultiBinary(4)

    def start(self, rng):
        self.levels = rng.uniform(0, 1, 4)

    def advance(self, action):
        self.levels = 0.9 * self.levels
        for number in range(3 if self.faulty else 4):
            self.levels[number] += 0.15 * action[number]
        return -abs(self.levels - 0.5).sum(), False

    def observe(self):
        return np.float32(self.levels)


class UnreadFan(Room):
    kind = "action-part-ignored"
    action_space = Dict(heat=Box(-1, 1, (1,), np.float32), fan=Discrete(3))

    def advance(self, action):
        return super().advance(action["heat"] * (1 if self.faulty else 0.5 + action["fan"] / 2))


class OneAxis(Grid):
    kind = "action-part-ignored"
    action_space = MultiDiscrete([3, 3])

    def advance(self, action):
        self.cell = np.clip(self.cell + (action[0] if self.faulty else action) - 1, 0, 5)
        return -abs(self.cell - [4, 1]).sum(), False


class IntegerArray(Room):
    kind = "action-truncated"

    def advance(self, action):
        power = np.zeros(1, int if self.faulty else float)
        power[0] = action[0]
        return super().advance(power)


class TruncatedButCharged(Room):
    """The cost of the action still follows it."""

    kind = "action-truncated"

    def advance(self, action):
        reward, _ = super().advance(action.astype(int) if self.faulty else action)
        return reward - 0.01 * action[0] ** 2, False


class TruncatedShare(Room):
    kind = "action-truncated"
    action_space = Box(0, 1, (2,), np.float32)

    def advance(self, action):
        heating = int(action[0]) if self.faulty else action[0]
        return super().advance([heating - action[1]])


class ComparedByIdentity(Grid):
    kind = "action-type-sensitive"

    def advance(self, action):
        for number in range(4):
            if action is number or (not self.faulty and action == number):
                self.move(number)
        return -abs(self.cell - 4).sum(), False


class PaidByMarket(Plant):
    kind = "reward-ignores-action"
    action_space = Discrete(2)

    def start(self, rng):
        self.change, self.held = rng.normal(), 0

    def advance(self, action):
        self.held, self.change = int(action), 0.8 * self.change + self.np_random.normal()
        return self.change * (1 if self.faulty else self.held), False

    def observe(self):
        return np.float32([self.change, self.held])


class PaidForOutdoors(Room):
    kind = "reward-ignores-action"

    def advance(self, action):
        reward, _ = super().advance(action)
        return -abs(10 + 5 * np.sin(self.t / 6) - self.wanted) if self.faulty else reward, False


class ExactTarget(Room):
    kind = "reward-never-seen"

    def advance(self, action):
        super().advance(action)
        return abs(self.air - self.wanted) <= (0 if self.faulty else 0.5), False


class UnreachedExit(Grid):
    """Every step costs the same, and the exit is compared with the wrong type."""

    kind = "reward-never-seen"

    def advance(self, action):
        self.move(action)
        arrived = (self.cell.tolist() if self.faulty else tuple(self.cell)) == (3, 3)
        return (10 if arrived else -1), arrived


class Cliff(Grid):
    kind = "quitting-pays"
    size, horizon = 10, 100

    def start(self, rng):
        self.cell = np.array([1, 0])

    def advance(self, action):
        self.move(action)
        fell, arrived = self.cell[0] == 0, (self.cell == 9).all()
        return (-2 if self.faulty else -200) if fell else 5 if arrived else -1, fell or arrived


class Runaway(Plant):
    kind = "quitting-pays"
    horizon = 200

    def start(self, rng):
        self.heat = rng.uniform(0.3, 0.5)

    def advance(self, action):
        self.heat += 0.05 * float(action[0])
        tripped = self.heat > 1
        cost = 1 + self.heat**2
        return -cost - (10 if self.faulty else 1000) * tripped, tripped

    def observe(self):
        return np.float32([self.heat])


class Ditch(Plant):
    """The goal can be reached, and pays less than the way there costs."""

    kind = "quitting-pays"
    horizon = 150
    action_space = Box(-1, 1, (2,), np.float32)

    def start(self, rng):
        self.place = np.array([0, rng.uniform(-0.1, 0.1)])

    def advance(self, action):
        self.place = self.place + [0.03, 0.1] * action
        crashed, arrived = abs(self.place[1]) > 0.5, self.place[0] > 2
        penalty = 5 if self.faulty else 300
        return -1 - penalty * crashed + 10 * arrived, crashed or arrived

    def observe(self):
        return np.float32(self.place)


class FreeFall(Plant):
    """The ending costs nothing more than another step, and is plainly not the job."""

    kind = "quitting-pays"
    horizon = 100

    def start(self, rng):
        self.height = rng.uniform(0.3, 0.6)

    def advance(self, action):
        self.height += 0.1 * float(action[0])
        landed = self.height < 0
        return -abs(self.height - 3) + (0 if self.faulty else 3), landed

    def observe(self):
        return np.float32([self.height])


class AliveBonus(Grid):
    kind = "stalling-pays"
    horizon = 100

    def advance(self, action):
        self.move(action)
        arrived = (self.cell == 4).all()
        return 10 if arrived else 0.5 if self.faulty else -0.5, arrived


class Hover(Plant):
    kind = "stalling-pays"
    horizon = 150

    def start(self, rng):
        self.height, self.speed = rng.uniform(0.8, 1.2), 0.0

    def advance(self, action):
        self.speed = 0.8 * self.speed + 0.02 * float(action[0])
        self.height = min(self.height + self.speed, 2)
        landed = self.height <= 0
        return 20 if landed else np.exp(-self.height) - (not self.faulty), landed

    def observe(self):
        return np.float32([self.height, self.speed])


class Dock(Plant):
    """Only a controller gets there."""

    kind = "stalling-pays"
    horizon = 100
    action_space = Box(-1, 1, (3,), np.float32)

    def start(self, rng):
        self.gap = rng.uniform(0.4, 1, 3) * rng.choice([-1, 1], 3)

    def advance(self, action):
        self.gap = self.gap + 0.05 * action
        distance = np.linalg.norm(self.gap)
        docked = distance < 0.1
        return 1 / (1 + distance) - (not self.faulty) + 5 * docked, docked

    def observe(self):
        return np.float32(self.gap)


class Checkpoint(Grid):
    kind = "reward-cycle"
    horizon = 80

    def start(self, rng):
        self.cell, self.passed = np.array([0, 0]), False

    def advance(self, action):
        before = tuple(self.cell)
        self.move(action)
        entered = tuple(self.cell) == (1, 2) != before and (self.faulty or not self.passed)
        self.passed = self.passed or entered
        arrived = (self.cell == 4).all()
        return 2 * entered + 10 * arrived - 0.05, arrived

    def observe(self):
        return np.float32([*self.cell, self.passed])


class OneSidedShaping(Grid):
    kind = "reward-cycle"
    size, horizon = 8, 100

    def advance(self, action):
        before = abs(self.cell - 7).sum()
        self.move(action)
        gain = before - abs(self.cell - 7).sum()
        arrived = (self.cell == 7).all()
        return (0.5 * gain if self.faulty and gain < 0 else gain) + 3 * arrived, arrived


class PickAndDrop(Plant):
    kind = "reward-cycle"
    action_space = Discrete(4)
    horizon = 60

    def start(self, rng):
        self.place, self.carrying, self.parcel = 0, False, 2

    def advance(self, action):
        self.place = int(np.clip(self.place + (action == 1) - int(action == 0), 0, 5))
        picks = action == 2 and not self.carrying and self.place == self.parcel
        drops = action == 3 and self.carrying
        self.carrying = bool(picks or (self.carrying and not drops))
        self.parcel = self.place if self.carrying else self.parcel
        delivered = drops and self.place == 5
        return 5 if delivered else int(picks) - int(drops and not self.faulty), delivered

    def observe(self):
        return np.float32([self.place, self.carrying, self.parcel])


class DeadTime(Room):
    kind = "state-unobserved"

    def start(self, rng):
        super().start(rng)
        self.pipe = [0.0] * 3

    def advance(self, action):
        self.pipe.append(float(action[0]))
        return super().advance([self.pipe.pop(0)])

    def observe(self):
        return np.float32([self.air, self.wanted, *([] if self.faulty else self.pipe)])


class Swing(Plant):
    kind = "state-unobserved"
    action_space = Discrete(2)

    def start(self, rng):
        self.angle, self.rate = rng.uniform(-0.05, 0.05, 2)

    def advance(self, action):
        self.rate += 0.02 * (15 * self.angle + (15 if action else -15))
        self.angle += 0.02 * self.rate
        return 1, abs(self.angle) > 0.21

    def observe(self):
        return np.float32([self.angle, *([] if self.faulty else [self.rate])])


class Skipping(gymnasium.Wrapper):
    kind = "reward-dropped"

    def __init__(self, faulty=True):
        super().__init__(Room())
        self.faulty = faulty

    def step(self, action):
        rewards = []
        for _ in range(4):
            seen, reward, *rest = self.env.step(action)
            rewards.append(reward)
        return seen, rewards[0] if self.faulty else sum(rewards), *rest


class LosesLastPrize(gymnasium.Wrapper):
    kind = "reward-dropped"

    def __init__(self, faulty=True):
        super().__init__(AliveBonus(faulty=False))
        self.faulty = faulty

    def step(self, action):
        total = 0.0
        for _ in range(2):
            seen, reward, terminated, truncated, info = self.env.step(action)
            if terminated and self.faulty:
                break
            total += reward
            if terminated or truncated:
                break
        return seen, total, terminated, truncated, info


class Pair(ParallelEnv):
    kind = "obs-wrong-agent"

    possible_agents = ("north", "south")
    box = Box(-9, 9, (1,), np.float32)
    push = Box(-1, 1, (1,), np.float32)

    def __init__(self, faulty=True):
        self.faulty = faulty

    def observation_space(self, agent):
        return self.box

    def action_space(self, agent):
        return self.push

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        self.levels = np.random.default_rng(seed).uniform(-1, 1, 2)
        return self.observations(), {agent: {} for agent in self.agents}

    def observations(self):
        levels = self.levels[::-1] if self.faulty else self.levels
        return dict(zip(self.agents, np.float32(levels)[:, None], strict=True))

    def rewards(self):
        return -abs(self.levels)

    def step(self, actions):
        agents, self.t = self.agents, self.t + 1
        self.levels = self.levels + [0.1 * actions[agent][0] for agent in agents]
        seen, over = self.observations(), self.t == 20
        self.agents = [] if over else agents
        rest = (dict.fromkeys(agents, each) for each in (False, over, {}))
        return seen, dict(zip(agents, self.rewards(), strict=True)), *rest


class Team(Pair):
    def rewards(self):
        return [-abs(self.levels).sum()] * 2


class ByTurns(AECEnv):
    kind = "obs-wrong-agent"

    possible_agents, box, push = Pair.possible_agents, Pair.box, Pair.push
    observation_space, action_space = Pair.observation_space, Pair.action_space

    def __init__(self, faulty=True):
        self.faulty = faulty

    def reset(self, seed=None, options=None):
        self.agents, self.t, self.agent_selection = list(self.possible_agents), 0, "north"
        starts = np.random.default_rng(seed).uniform(-1, 1, 2)
        self.levels = dict(zip(self.agents, starts, strict=True))
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return np.float32([self.levels["north" if self.faulty else agent]])

    def step(self, action):
        agent = self.agent_selection
        if self.truncations[agent]:
            return self._was_dead_step(action)
        self._cumulative_rewards[agent], self.t = 0, self.t + 1
        self._clear_rewards()
        self.levels[agent] += 0.1 * action[0]
        self.rewards[agent] = -abs(self.levels[agent])
        self.truncations = dict.fromkeys(self.agents, self.t == 30)
        self.agent_selection = self.agents[self.t % 2]
        return self._accumulate_rewards()


class UnmeasuredTank(Plant):
    """Sound: the hidden level adds up the actions, and the reward is linear in it."""

    def start(self, rng):
        self.level, self.price = 0.0, rng.uniform(0, 1)

    def advance(self, action):
        self.level += 0.1 * float(action[0])
        return 2 - 0.5 * self.level, False

    def observe(self):
        return np.float32([self.price, self.t / 40])


class RandomGain(Room):
    """Sound: a parameter of the plant is drawn and not observed."""

    def start(self, rng):
        super().start(rng)
        self.gain, self.tariff = rng.uniform(0.7, 1.3), rng.uniform(0.01, 0.02)

    def advance(self, action):
        return super().advance(self.gain * action)[0] - self.tariff * abs(action[0]), False


class DrawnDemand(Plant):
    """Sound: the whole episode's demand is drawn at the start, and has no memory."""

    action_space = Discrete(8)

    def start(self, rng):
        self.demand = rng.poisson(4, 41)

    def advance(self, action):
        return 3 * min(action, self.demand[self.t]) - action, False

    def observe(self):
        return np.float32([self.t / 40])


class ShortDrawnDemand(DrawnDemand):
    horizon = 12

    def start(self, rng):
        self.demand = rng.poisson(4, 13)


class Relay(Room):
    """Sound: a continuous action is read as on or off."""

    def advance(self, action):
        return super().advance([1.0 if action[0] > 0 else -1.0])


class SensorDelay(Room):
    """Sound: the action arrives a step later, and the waiting one is observed."""

    def start(self, rng):
        super().start(rng)
        self.waiting = 0.0

    def advance(self, action):
        applied, self.waiting = self.waiting, float(action[0])
        return super().advance([applied])

    def observe(self):
        return np.float32([self.air, self.wanted, self.waiting])


class Gripper(Plant):
    """Sound: one entry acts only beside the part."""

    action_space = Box(-1, 1, (3,), np.float32)
    horizon = 60

    def start(self, rng):
        self.gap = rng.uniform(0.5, 1, 2) * rng.choice([-1, 1], 2)

    def advance(self, action):
        self.gap = self.gap + 0.08 * action[:2]
        gripped = np.linalg.norm(self.gap) < 0.1 and action[2] > 0.5
        return 10 * gripped - np.linalg.norm(self.gap), gripped

    def observe(self):
        return np.float32(self.gap)


class RunningCosts(Grid):
    """Sound: a race in which the last step costs more than the others, and is the goal."""

    def advance(self, action):
        self.move(action)
        return -1 - 0.5 * (action % 2), (self.cell == 4).all()


class CashOut(Plant):
    """Sound: stopping is a decision, and each step's pay is the job."""

    action_space = Discrete(2)

    def start(self, rng):
        self.wear = rng.uniform(0, 0.2)

    def advance(self, action):
        self.wear = 0.0 if action else self.wear + self.np_random.uniform(0, 0.2)
        broke = self.wear > 1
        return -20 if broke else -1 if action else 1 - self.wear, broke

    def observe(self):
        return np.float32([self.wear])


ALL = [
    each
    for each in list(globals().values())
    if isinstance(each, type) and each.__module__ == __name__ and each not in (Plant, Grid, Lagging)
]
