"""What release 0.1 offered, and what users stored with it, keeps working."""

import pickle
from pathlib import Path

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

from tests.surface import surface

RELEASED = (Path(__file__).parent / "surface-0.1.txt").read_text().splitlines()


def test_every_public_name_argument_and_flag_is_kept():
    now = set(surface())
    assert [line for line in RELEASED if not now & {line, f"{line}?"}] == []

    def owner(line):
        return line.rpartition(" ")[0] if line.startswith("$") else line.partition("(")[0]

    owners = set(map(owner, RELEASED))
    required = [line for line in now if line[-1] != "?" and owner(line) in owners]
    assert [line for line in required if line not in RELEASED] == []


@pytest.mark.parametrize(
    "name",
    [
        "core.codec:ObservationCodec",
        "core.codec:ActionCodec",
        "core.model:Model",
        "core.model:observed",
        "running.conformance:assert_conforms",
        "running.resolve:make",
        "running.rllib.connectors:EncodeObservations",
        "running.rllib.connectors:DecodeActions",
        "running.rllib.environment:_create",
        "running.rllib.environment:_role",
        "sources.events:EventModel",
        "targets.rllib.masks:MaskedPpoModule",
        "training.sb3.student:FieldsExtractor",
    ],
)
def test_a_name_in_a_pickle_is_found(name):
    module, attribute = name.split(":")
    assert pickle.loads(f"csimhitch.{module}\n{attribute}\n.".encode()).__name__ == attribute


def test_a_stored_env_spec_makes_its_environment():
    entries = {"entry_point": "to_gymnasium", "vector_entry_point": "registered_vector"}
    entries = {key: f"simhitch.running.faces:{name}" for key, name in entries.items()}
    spec = EnvSpec("Stored-v0", kwargs={"source": "CartPole-v1"}, **entries)
    assert gymnasium.make(spec).reset(seed=0)[0].shape == (4,)
    assert gymnasium.make_vec(spec, 2).reset(seed=0)[0].shape == (2, 4)
