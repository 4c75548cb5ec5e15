from pathlib import Path

import pytest

import simhitch
from simhitch import InputError

POLICY = next((Path(__file__).parents[1] / "formats" / "v1").rglob("*.safetensors"))


@pytest.mark.parametrize("name", ["policy.pt", "policy.json", "policy.ZIP", "policy.h5"])
def test_a_suffix_that_is_no_policys_is_refused_and_nothing_is_written(tmp_path, name):
    with pytest.raises(InputError, match="onnx"):
        simhitch.export(POLICY, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "to"), [("p", None), ("gain-0.5", None), ("p.SAFETENSORS", None), ("p.pt", "policy")]
)
def test_a_name_with_no_suffix_or_a_stated_format_is_kept(tmp_path, name, to):
    assert simhitch.load_policy(simhitch.export(POLICY, tmp_path / name, to=to)).roles


def test_a_dataset_is_not_written_under_another_formats_suffix(tmp_path):
    simhitch.record("CartPole-v1", "random", out=tmp_path / "data", episodes=1)
    with pytest.raises(InputError, match=r"cannot write a dataset as \.csv.*--to minari"):
        simhitch.export(tmp_path / "data", tmp_path / "data.csv")
