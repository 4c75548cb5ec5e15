"""Protobuf schemas for tests, built without protoc."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

PLANT_FILE = text_format.Parse(
    """
    name: "plant.proto" package: "works" syntax: "proto3"
    enum_type { name: "Mode"
      value { name: "IDLE" number: 0 } value { name: "RUN" number: 5 }
      value { name: "FAULT" number: -1 } }
    message_type { name: "Pump" field { name: "speed" number: 1 type: TYPE_FLOAT } }
    message_type { name: "Order"
      field { name: "size" number: 1 type: TYPE_SINT32 }
      field { name: "steps" number: 2 type: TYPE_ENUM type_name: "Mode" label: LABEL_REPEATED } }
    message_type { name: "Plant"
      field { name: "level" number: 1 type: TYPE_DOUBLE }
      field { name: "queue" number: 2 type: TYPE_UINT32 }
      field { name: "open" number: 3 type: TYPE_BOOL }
      field { name: "mode" number: 4 type: TYPE_ENUM type_name: "Mode" }
      field { name: "target" number: 5 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true }
      field { name: "pump" number: 6 type: TYPE_MESSAGE type_name: "Pump" }
      field { name: "readings" number: 7 type: TYPE_DOUBLE label: LABEL_REPEATED }
      field { name: "orders" number: 8 type: TYPE_MESSAGE type_name: "Order" label: LABEL_REPEATED }
      field { name: "stock" number: 9 type: TYPE_MESSAGE type_name: "StockEntry"
              label: LABEL_REPEATED }
      field { name: "label" number: 10 type: TYPE_STRING }
      field { name: "parent" number: 11 type: TYPE_MESSAGE type_name: "Plant" }
      field { name: "tags" number: 12 type: TYPE_MESSAGE type_name: "TagsEntry"
              label: LABEL_REPEATED }
      oneof_decl { name: "_target" }
      nested_type { name: "StockEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
        field { name: "value" number: 2 type: TYPE_DOUBLE label: LABEL_OPTIONAL } }
      nested_type { name: "TagsEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
        field { name: "value" number: 2 type: TYPE_INT32 label: LABEL_OPTIONAL } } }
    """,
    descriptor_pb2.FileDescriptorProto(),
)


def _class(file, name):
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())[name]


def message(name, *fields, syntax="proto3"):
    """A class from fields such as "repeated double x", numbered from 1."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto", syntax=syntax)
    schema = file.message_type.add(name=name)
    for number, field in enumerate(fields, 1):
        label, kind, field_name = ["optional", *field.split()][-3:]
        schema.field.add(
            name=field_name,
            number=number,
            type=f"TYPE_{kind.upper()}",
            label=f"LABEL_{label.upper()}",
        )
    return _class(file, name)


Plant = _class(PLANT_FILE, "works.Plant")
