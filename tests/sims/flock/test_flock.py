import io
import math

import networkx as nx
import numpy as np
import pytest
from PIL import Image
from scipy import stats
from scipy.spatial.distance import pdist

import simhitch
from simhitch.contract import ENDED, TRUNCATED, Actions
from simhitch.sims.flock.dynamics import lattice, noise


def step(flock, frame, steer):
    rows = frame.rows["boid"]
    return flock.step({"boid": Actions(rows.world, rows.agent, {"steer": steer})})


def state(flock):
    """Positions and velocities of world 0 as pairs, in full precision."""
    inner = flock.inner
    return [np.stack([z.real, z.imag], axis=1) for z in (inner._position[0], inner._velocity[0])]


def body_axes(velocity):
    forward = velocity / math.hypot(*velocity)
    return np.array([forward, [-forward[1], forward[0]]])


def plain_move(position, velocity, steer, gusts):
    for boid in range(len(position)):
        acceleration = 5 * np.clip(steer[boid], -1, 1) + [gusts[boid].real, gusts[boid].imag]
        velocity[boid] += acceleration @ body_axes(velocity[boid]) * 0.1
        speed = math.hypot(*velocity[boid])
        velocity[boid] *= min(max(speed, 1), 2.5) / speed
        position[boid] += velocity[boid] * 0.1


def plain_look(position, velocity, boid):
    """One boid's ten numbers, its reward before the cost of steering, cos θ, and any collision."""
    distance = {other: math.dist(position[boid], each) for other, each in enumerate(position)}
    near = sorted((o for o, d in distance.items() if o != boid and d < 6), key=distance.get)[:6]
    speed = (math.hypot(*velocity[boid]) - 1.75) / 0.75
    if not near:
        return [speed] + [0] * 9, -1, 0, False
    axes = body_axes(velocity[boid])
    spacing = [
        axes @ (position[o] - position[boid]) / distance[o] * (distance[o] - 4) / 2 for o in near
    ]
    relative = [axes @ (velocity[o] - velocity[boid]) / 2.5 for o in near]
    seen = [speed, 1, *spacing[0], *relative[0], *np.mean(spacing, 0), *np.mean(relative, 0)]
    theirs = velocity[near].mean(axis=0)
    cosine = axes[0] @ theirs / math.hypot(*theirs)
    comfort = np.mean([max(0, 1 - abs(distance[o] - 4) / 2) for o in near])
    collided = distance[near[0]] < 2
    return seen, 0.5 * comfort + 0.5 * cosine - 2 * collided, cosine, collided


def plain_connectedness(position):
    links = nx.from_numpy_array(np.linalg.norm(position[:, None] - position, axis=2) < 6)
    return max(map(len, nx.connected_components(links))) / len(position)


def scattered(boids, width, centre=0.0):
    """Clumps, which have more than six boids in sight, spread over `width`."""
    rng = np.random.default_rng(1)
    clumps = rng.uniform(-width, width, (8, 2))[rng.integers(8, size=boids)]
    return {"position": [centre + clumps + rng.normal(0, 4, (boids, 2))]}


@pytest.mark.parametrize(
    ("boids", "start"),
    [
        (1, None),
        (3, None),
        (70, None),
        (90, scattered(90, 10)),
        (90, scattered(90, 500)),
        (90, scattered(90, 40, centre=1e4)),
    ],
    ids=["alone", "three", "lattice", "crowded", "wider than the grid", "far away"],
)
def test_it_follows_a_plain_implementation(boids, start):
    rng = np.random.default_rng(0)
    flock = simhitch.make("flock", boids=boids, spread=180, horizon=12)
    frame = flock.reset([0], [5], start)
    position, velocity = state(flock)
    rewards, collisions = [], []
    for count in range(12):
        steer = rng.uniform(-1.3, 1.3, (boids, 2))
        frame = step(flock, frame, steer)
        plain_move(position, velocity, steer, noise(flock.inner._keys[0], count, boids))
        looks = [plain_look(position, velocity, boid) for boid in range(boids)]
        seen, reward, cosine, collided = map(np.array, zip(*looks, strict=True))
        rewards.append(reward - 0.02 * (steer.clip(-1, 1) ** 2).sum(axis=1))
        collisions.append(collided)

        rows = frame.rows["boid"]
        assert np.column_stack(list(rows.observation.values())) == pytest.approx(seen, abs=1e-6)
        assert rows.reward == pytest.approx(rewards[-1], abs=1e-6)
        headings = velocity / np.linalg.norm(velocity, axis=1, keepdims=True)
        expected = {
            "mean_reward": np.mean(rewards),
            "collision_rate": np.mean(collisions),
            "polarization": np.linalg.norm(headings.mean(axis=0)),
            "connectedness": plain_connectedness(position),
            "ever_collided": np.any(collisions, axis=0).mean(),
            "local_alignment": cosine.mean(),
        }
        metrics = {name: each[0] for name, each in frame.metrics.items()}
        assert metrics == pytest.approx(expected, abs=1e-6)
    assert frame.state[0] == ENDED
    assert (rows.status == TRUNCATED).all()


@pytest.mark.parametrize("neighbours", ["summary", "set"])
def test_it_conforms(neighbours):
    simhitch.assert_conforms("flock", boids=7, horizon=30, neighbours=neighbours)


def test_the_set_holds_the_neighbours_that_the_summary_averages():
    summary, each = (
        simhitch.make("flock", boids=60, neighbours=view)
        .reset([0], [3], scattered(60, 60))
        .rows["boid"]
        .observation
        for view in ("summary", "set")
    )
    counts = each["neighbours"]
    assert {0, 6} <= set(counts)
    assert ((counts > 0) == summary["has_neighbour"]).all()
    for member in ("spacing", "velocity"):
        mean = each[f"neighbours.{member}"].sum(axis=1) / np.maximum(counts, 1)[:, None]
        assert mean == pytest.approx(summary[f"mean_{member}"])
    present = np.arange(6) < counts[:, None]
    error = np.linalg.norm(each["neighbours.spacing"], axis=2)
    assert error[present] == pytest.approx(abs(each["neighbours.distance"][present] - 4) / 2)


def test_gusts_are_independent_and_normal():
    gusts = np.stack([noise(np.uint64(7), count, 200) for count in range(200)])
    for part in (gusts.real, gusts.imag):
        assert stats.kstest(part.ravel(), stats.norm(0, 0.5).cdf).pvalue > 0.001
    pairs = (gusts.real, gusts.imag), (gusts[1:].real, gusts[:-1].real)
    for one, other in (*pairs, (gusts[:, 1:].real, gusts[:, :-1].real)):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.02


def test_three_sites_are_one_triangle():
    assert pdist(lattice(3).view(float).reshape(3, 2)) == pytest.approx([4, 4, 4])
    assert lattice(3).mean() == pytest.approx(0)


@pytest.mark.parametrize("boids", [2, 3, 10, 1000])
def test_a_start_is_connected_free_of_collisions_and_within_the_spread(boids):
    flock = simhitch.make("flock", boids=boids, spread=30)
    frame = flock.reset([0], [boids])
    position, velocity = state(flock)
    assert frame.metrics["connectedness"][0] == 1
    assert pdist(position).min() > 2.3
    assert np.linalg.norm(position, axis=1).max() < math.sqrt(boids * 13.86 / math.pi) + 2
    turns = np.angle((velocity @ [1, 1j]) / (velocity[0] @ [1, 1j]), deg=True)
    assert np.ptp(turns) <= 60
    assert boids < 1000 or np.ptp(turns) > 59


def test_boids_on_one_spot_give_finite_numbers():
    flock = simhitch.make("flock", boids=9)
    frame = flock.reset([0], [0], {"position": np.zeros((1, 9, 2))})
    assert not frame.rows["boid"].observation["mean_spacing"].any()
    assert step(flock, frame, np.zeros((9, 2))).metrics["collision_rate"][0] == 1


@pytest.mark.parametrize("neighbours", ["summary", "set"])
def test_the_rule_meets_the_pass_marks_and_idling_does_not(neighbours):
    comparison = simhitch.compare("flock", "rule", "idle", episodes=20, neighbours=neighbours)
    rule, idle = comparison["rule"].metrics, comparison["idle"].metrics
    assert rule["mean_reward"] == pytest.approx(0.96, abs=0.02)
    assert rule["collision_rate"] <= 0.001
    assert min(rule["polarization"], rule["connectedness"]) >= 0.95
    assert idle["mean_reward"] == pytest.approx(-0.61, abs=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boids": 0}, "boids must be a whole number from 1"),
        ({"boids": 2.5}, "boids must be a whole number"),
        ({"boids": 10**9}, "to 1,000,000"),
        ({"boids": 10**5, "worlds": 1000}, "use fewer worlds"),
        ({"spread": 360}, "from 0 to 180 degrees"),
        ({"spread": "wide"}, "from 0 to 180 degrees"),
        ({"spread": math.nan}, "from 0 to 180 degrees"),
        ({"horizon": 0}, "horizon must be"),
        ({"neighbours": "sets"}, "did you mean 'set'"),
        ({"boid": 3}, "did you mean 'boids'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(simhitch.InputError, match=message):
        simhitch.make("flock", **options)


def test_a_start_with_an_impossible_speed_is_refused():
    with pytest.raises(simhitch.InputError, match="boid 1 a speed of 0"):
        simhitch.make("flock", boids=2).reset([0], [0], {"velocity": [[[1, 1], [0, 0]]]})


@pytest.mark.parametrize("boids", [1, 10, 6000])
def test_it_draws_paths_and_an_animation(boids):
    flock = simhitch.make("flock", boids=boids)
    frame, scenes = flock.reset([0], [0]), []
    for _ in range(4):
        scenes.append(flock.scene(0))
        frame = step(flock, frame, np.tile([0.0, 1.0], (boids, 1)))
    image = flock.render(0)
    assert (image.shape, image.dtype) == ((480, 480, 3), np.uint8)
    assert (image < 255).any()
    paths, animation = (Image.open(io.BytesIO(each.data)) for each in flock.illustrate(scenes))
    assert (paths.format, animation.format, animation.n_frames) == ("PNG", "GIF", 4)


def test_the_gymnasium_face_renders():
    env = simhitch.to_gymnasium("flock", boids=3, render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().shape == (480, 480, 3)
