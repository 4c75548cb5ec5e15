import subprocess
import sys

import h5py
import minari
import numpy as np
import pytest

import simhitch
from simhitch import InputError, MendWarning
from simhitch.datasets import export_dataset
from tests.comparison.menagerie import CLERK, Market, Tank


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tank")
    return simhitch.record(Tank, "random", folder, episodes=35, starts=[0.5, 1.5])


def test_row_t_holds_the_reward_of_action_t(tank):
    flat = tank.to_d4rl()
    level, after = flat["observations"][:, 0], flat["next_observations"][:, 0]
    expected = level + flat["actions"][:, 0] - 0.05 * level**0.5
    np.testing.assert_allclose(after, expected, atol=0.025)
    np.testing.assert_allclose(flat["rewards"], -abs(after - 1) - 50 * (after > 2), atol=1e-5)
    np.testing.assert_array_equal(flat["terminals"], after > 2)
    assert flat["timeouts"].any() and (flat["terminals"] ^ flat["timeouts"]).sum() == 35


def test_normalized_values_are_converted_once(tank):
    physical, normalized = tank.to_d4rl(), tank.to_d4rl(normalize=True)
    np.testing.assert_allclose(normalized["observations"] + 1, physical["observations"], atol=1e-6)
    np.testing.assert_allclose((normalized["actions"] + 1) / 10, physical["actions"], atol=1e-6)


def test_torch_loads_batches(tank):
    from torch.utils.data import DataLoader

    batch = next(iter(DataLoader(tank.to_torch(), batch_size=8)))
    np.testing.assert_equal(
        {key: each.numpy() for key, each in batch.items()},
        {key: each[:8] for key, each in tank.to_d4rl().items()},
    )


def assert_same_episodes(loaded, flat):
    episodes = list(loaded.iterate_episodes())
    assert loaded.total_steps == len(flat["rewards"])
    assert len(episodes) == (flat["terminals"] | flat["timeouts"]).sum()
    readers = {
        "observations": lambda each: each.observations[:-1],
        "next_observations": lambda each: each.observations[1:],
        "actions": lambda each: each.actions,
        "rewards": lambda each: each.rewards.astype(np.float32),
        "terminals": lambda each: each.terminations,
        "timeouts": lambda each: each.truncations,
    }
    for key, read in readers.items():
        np.testing.assert_array_equal(np.concatenate(list(map(read, episodes))), flat[key])
    assert episodes[0].actions[0] in loaded.action_space
    assert episodes[0].observations[0] in loaded.observation_space


@pytest.mark.parametrize("normalize", [False, True])
def test_minari_loads_the_export(tank, tmp_path, monkeypatch, normalize):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    export_dataset(tank.path, tmp_path / "tank-v3", to="minari", normalize=normalize)
    loaded = minari.load_dataset("tank-v3")
    assert_same_episodes(loaded, tank.to_d4rl(normalize=normalize))
    assert list(minari.list_local_datasets()) == [loaded.spec.dataset_id]
    (second,) = loaded.storage.get_episode_metadata([1])
    assert (second["seed"], second["options"]) == (
        tank.episodes["seed"][1],
        {"start": {"level": 1.5}},
    )


class Camera(simhitch.Model):
    view = simhitch.observed(simhitch.Integer(0, 255, shape=(32, 32, 3)))
    turn = simhitch.control(simhitch.Choice(3))
    horizon = 3

    def start(self, rng):
        self.view = rng.integers(256, size=(32, 32, 3))

    advance = start

    def reward(self):
        return self.turn


def test_images_are_exported_without_loss(tmp_path):
    dataset = simhitch.record(Camera, "random", tmp_path / "data", episodes=2)
    export_dataset(dataset.path, tmp_path / "my camera", to="minari")
    loaded = minari.MinariDataset(tmp_path / "my camera/data")
    assert_same_episodes(loaded, dataset.to_d4rl())
    assert loaded.spec.dataset_id == "my_camera-v0"


def test_each_role_is_exported_and_each_agent_is_an_episode(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset = simhitch.record(Market, "random", tmp_path / "data", episodes=5)
    export_dataset(dataset.path, tmp_path / "market", to="minari")
    export_dataset(dataset.path, tmp_path / "market.hdf5", to="d4rl")
    for role, name in (("buyer", "buyer"), (CLERK, "role-1")):
        assert_same_episodes(minari.load_dataset(f"market/{name}-v0"), dataset.to_d4rl(role))
        with h5py.File(tmp_path / "market.hdf5") as file:
            np.testing.assert_equal({k: v[:] for k, v in file[name].items()}, dataset.to_d4rl(role))


def test_the_hdf5_file_holds_the_d4rl_arrays(tank, tmp_path):
    export_dataset(tank.path, tmp_path / "tank.hdf5", to="d4rl", normalize=True)
    with h5py.File(tmp_path / "tank.hdf5") as file:
        np.testing.assert_equal({k: v[:] for k, v in file.items()}, tank.to_d4rl(normalize=True))


@pytest.mark.parametrize("to", ["minari", "d4rl"])
def test_an_earlier_export_is_kept_unless_asked(tank, tmp_path, to):
    export_dataset(tank.path, tmp_path / "out", to=to)
    with pytest.raises(InputError, match="--overwrite"):
        export_dataset(tank.path, tmp_path / "out", to=to)
    export_dataset(tank.path, tmp_path / "out", to=to, overwrite=True)
    assert not list(tmp_path.rglob("*.partial"))


def test_minari_lists_a_dataset_in_a_namespace(tank, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    export_dataset(tank.path, tmp_path / "plant/north/tank-v0", to="minari")
    assert list(minari.list_local_datasets()) == ["plant/north/tank-v0"]
    assert minari.namespace.list_local_namespaces() == ["plant", "plant/north"]
    with pytest.warns(MendWarning, match="cannot list .* such as plant/my_tank-v0"):
        export_dataset(tank.path, tmp_path / "plant/my tank", to="minari")


@pytest.mark.parametrize("normalize", [False, True])
def test_minari_recovers_the_environment_with_its_options(tmp_path, monkeypatch, normalize):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    simhitch.record(Tank, "random", tmp_path / "data", starts=[0.5, 1.5], horizon=7)
    export_dataset(tmp_path / "data", tmp_path / "tank-v0", to="minari", normalize=normalize)
    loaded = minari.load_dataset("tank-v0")
    episode, (about,) = loaded[1], loaded.storage.get_episode_metadata([1])
    with loaded.recover_environment() as environment:
        assert environment.observation_space == loaded.observation_space
        seen = [environment.reset(seed=about["seed"], options=about["options"])[0]]
        steps = list(map(environment.unwrapped.step, episode.actions))
    np.testing.assert_allclose(seen + [each[0] for each in steps], episode.observations, atol=1e-5)
    assert [each[3] for each in steps] == [False] * 6 + [True]


def test_overwrite_spares_what_is_not_minaris(tank, tmp_path):
    (mine := tmp_path / "data/metadata.json").parent.mkdir()
    mine.write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not a Minari dataset"):
        export_dataset(tank.path, tmp_path, to="minari", overwrite=True)
    mine.unlink()
    export_dataset(tank.path, tmp_path, to="minari", overwrite=True)
    (notes := tmp_path / "data/notes.txt").touch()
    export_dataset(tank.path, tmp_path, to="minari", overwrite=True)
    assert notes.exists()


SMALL_DISK = """
import resource, sys
import simhitch

for size in (100, 5_000, 20_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    for to in ("minari", "d4rl"):
        try:
            simhitch.export(sys.argv[1], to, to=to, overwrite=True)
        except simhitch.SimhitchError as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_gives_one_line_and_keeps_the_earlier_export(tank, tmp_path):
    def files():
        return {each: each.is_file() and each.read_bytes() for each in tmp_path.rglob("*")}

    for to in ("minari", "d4rl"):
        export_dataset(tank.path, tmp_path / to, to=to)
    before = files()
    command = [sys.executable, "-B", "-c", SMALL_DISK, tank.path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    said = "cannot write minari: File too large\ncannot write d4rl: File too large\n"
    assert (done.returncode, done.stdout, done.stderr) == (0, said * 3, "")
    assert files() == before
