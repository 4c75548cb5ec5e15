"""Finds a message class: in generated code, or in a descriptor set."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message

from simhitch.contract import InputError, unknown
from simhitch.files.atomic import PathLike
from simhitch.loading.user_code import load_object

MOST_BYTES = 64 * 2**20
_HOW = "protoc --include_imports --descriptor_set_out=FILE your.proto"


def message_class(protobuf: Any, descriptors: PathLike | None = None) -> Any:
    """From the class, `module:Class`, or the name of a message that is imported or described."""
    if descriptors is not None:
        return _described(str(protobuf), Path(descriptors))
    if isinstance(protobuf, str):
        protobuf = load_object(protobuf) if ":" in protobuf else _imported(protobuf)
    if not (inspect.isclass(protobuf) and issubclass(protobuf, Message)):
        raise InputError(f"protobuf must be a message class or its name, not {protobuf!r}")
    return protobuf


def _imported(name: str) -> Any:
    try:
        schema = descriptor_pool.Default().FindMessageTypeByName(name)
    except KeyError:
        raise InputError(
            f"no imported protobuf message has the full name {name!r}; write module:Class, or"
            " give descriptors=FILE"
        ) from None
    return message_factory.GetMessageClass(schema)


def _described(name: str, path: Path) -> Any:
    files = _read(path)
    pool = descriptor_pool.DescriptorPool()
    try:
        message_factory.GetMessages(files, pool)
    except (TypeError, KeyError) as error:
        raise InputError(f"{path} cannot be used ({error}); write it with: {_HOW}") from None
    names = [each for file in files for each in _names(file.package, file.message_type)]
    matches = [name] if name in names else [each for each in names if each.endswith(f".{name}")]
    if not matches:
        raise unknown(f"message in {path}:", name, names)
    if len(matches) > 1:
        raise InputError(f"{path} has several messages called {name!r}: {', '.join(matches)}")
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(matches[0]))


def _read(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"the descriptor set {path} is not a file")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than {MOST_BYTES >> 20} MB, the limit for descriptors")
    try:
        files = descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file
    except DecodeError:
        files = ()
    if not files:
        raise InputError(f"{path} is not a descriptor set; write one with: {_HOW}")
    return files


def _names(scope: str, messages: Any) -> Iterator[str]:
    for message in messages:
        name = f"{scope}.{message.name}" if scope else message.name
        yield name
        yield from _names(name, message.nested_type)
