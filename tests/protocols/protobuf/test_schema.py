import pytest
from google.protobuf import descriptor_pb2, duration_pb2

from simhitch.contract import InputError
from simhitch.protocols.protobuf import MessageDecoder, message_class, schema
from tests.protos import PLANT_FILE, Plant

File = descriptor_pb2.FileDescriptorProto


def described(folder, *files):
    path = folder / "schema.binpb"
    path.write_bytes(descriptor_pb2.FileDescriptorSet(file=files).SerializeToString())
    return path


@pytest.mark.parametrize("name", ["works.Plant", "Plant"])
def test_a_descriptor_set_gives_the_same_fields(tmp_path, name):
    found = message_class(name, described(tmp_path, PLANT_FILE))
    assert MessageDecoder(found).fields == MessageDecoder(Plant).fields


@pytest.mark.parametrize(
    "name", ["google.protobuf.Duration", "google.protobuf.duration_pb2:Duration"]
)
def test_generated_code_is_found_by_name(name):
    assert message_class(name) is duration_pb2.Duration


def test_files_of_a_set_may_come_in_any_order(tmp_path):
    user = File(name="user.proto", dependency=["plant.proto"], syntax="proto3")
    user.message_type.add(name="Plant").field.add(name="pump", number=1, type_name=".works.Pump")
    found = message_class("Plant", described(tmp_path, user, PLANT_FILE))
    assert list(MessageDecoder(found).fields) == ["has_pump", "pump.speed"]
    with pytest.raises(InputError, match=r"plant\.proto.*--include_imports"):
        message_class("Plant", described(tmp_path, user))


def test_bad_names_are_refused(tmp_path):
    other = File(name="other.proto", package="other", message_type=[{"name": "Plant"}])
    path = described(tmp_path, PLANT_FILE, other)
    with pytest.raises(InputError, match=r"did you mean 'works\.Plant'"):
        message_class("works.Plnat", path)
    with pytest.raises(InputError, match=r"several messages called 'Plant': works\.Plant, other"):
        message_class("Plant", path)
    with pytest.raises(InputError, match="no imported protobuf message"):
        message_class("Nowhere")
    with pytest.raises(InputError, match="must be a message class"):
        message_class(dict)


@pytest.mark.parametrize("content", [b"", b'syntax = "proto3";\nmessage Plant {}\n', b"\xff" * 9])
def test_other_files_are_not_taken_for_descriptors(tmp_path, content):
    (tmp_path / "plant.proto").write_bytes(content)
    with pytest.raises(InputError, match="is not a descriptor set; write one with: protoc"):
        message_class("Plant", tmp_path / "plant.proto")


def test_a_missing_or_huge_file_is_refused(tmp_path):
    path = tmp_path / "huge.binpb"
    with pytest.raises(InputError, match="is not a file"):
        message_class("Plant", path)
    with path.open("wb") as file:
        file.truncate(schema.MOST_BYTES + 1)
    with pytest.raises(InputError, match="larger than 64 MB"):
        message_class("Plant", path)
