"""Join Parquet files of one schema without decoding them, which Arrow cannot do.

A file is `PAR1`, its row groups, a footer, the footer's length and `PAR1` again. Only the footer knows where a row
group lies. So the row groups are copied as they are, and the footers are merged with their offsets moved. A footer is a
Thrift struct, whose fields go by the numbers that `parquet.thrift` in the format's specification gives them.
"""

from collections.abc import Iterable
from typing import Any, BinaryIO

from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

_MAGIC = b"PAR1"
_LENGTH_BYTES = 4

_SCHEMA, _ROW_COUNT, _ROW_GROUPS = 2, 3, 4
"""The fields of FileMetaData."""
_COLUMNS, _GROUP_OFFSET, _GROUP_ORDINAL = 1, 5, 7
"""Of RowGroup. The ordinal is optional, and only encryption needs it."""
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
"""Of ColumnChunk."""
_PAGE_OFFSETS = (9, 10, 11)
"""Of ColumnMetaData: where its data, index and dictionary pages start."""

_SCALARS = {
    TType.BOOL: "Bool",
    TType.BYTE: "Byte",
    TType.I16: "I16",
    TType.I32: "I32",
    TType.I64: "I64",
    TType.DOUBLE: "Double",
    TType.STRING: "Binary",
}


class _Struct(dict[int, Any]):
    """The values of a struct's fields by number, with their Thrift types."""

    types: dict[int, int]


class _List(list[Any]):
    element_type: int


def _read(protocol: TCompactProtocol, kind: int) -> Any:
    if kind == TType.STRUCT:
        struct = _Struct()
        struct.types = {}
        protocol.readStructBegin()
        while (field := protocol.readFieldBegin())[1] != TType.STOP:
            _, field_type, number = field
            struct[number], struct.types[number] = _read(protocol, field_type), field_type
            protocol.readFieldEnd()
        protocol.readStructEnd()
        return struct
    if kind == TType.LIST:
        element_type, size = protocol.readListBegin()
        elements = _List(_read(protocol, element_type) for _ in range(size))
        elements.element_type = element_type
        protocol.readListEnd()
        return elements
    return getattr(protocol, f"read{_SCALARS[kind]}")()


def _write(protocol: TCompactProtocol, kind: int, value: Any) -> None:
    if kind == TType.STRUCT:
        protocol.writeStructBegin(None)
        for number, field in value.items():
            protocol.writeFieldBegin(None, value.types[number], number)
            _write(protocol, value.types[number], field)
            protocol.writeFieldEnd()
        protocol.writeFieldStop()
        protocol.writeStructEnd()
    elif kind == TType.LIST:
        protocol.writeListBegin(value.element_type, len(value))
        for element in value:
            _write(protocol, value.element_type, element)
        protocol.writeListEnd()
    else:
        getattr(protocol, f"write{_SCALARS[kind]}")(value)


def _split(file: bytes) -> tuple[memoryview, _Struct]:
    """A file's row groups, and its footer."""
    end = len(file) - len(_MAGIC) - _LENGTH_BYTES
    start = end - int.from_bytes(file[end : end + _LENGTH_BYTES], "little")
    return memoryview(file)[len(_MAGIC) : start], _read(TCompactProtocol(TMemoryBuffer(file[start:end])), TType.STRUCT)


def _move(group: _Struct, distance: int) -> None:
    """Make a row group's entry in the footer say that it lies `distance` bytes further on."""
    group.pop(_GROUP_ORDINAL, None)
    offsets = [(group, _GROUP_OFFSET)]
    for chunk in group[_COLUMNS]:
        offsets += [(chunk, _CHUNK_OFFSET), *((chunk[_CHUNK_METADATA], number) for number in _PAGE_OFFSETS)]
    for struct, number in offsets:
        if struct.get(number):  # Absent or 0 means that there is no such offset.
            struct[number] += distance


def join_parquet(files: Iterable[bytes], destination: BinaryIO) -> None:
    """Write the rows of one or more `files` in turn, holding one at a time. They have no page index or Bloom filter."""
    parts = map(_split, files)
    groups, footer = next(parts)
    destination.writelines([_MAGIC, groups])
    written = len(groups)
    for groups, own_footer in parts:
        if own_footer[_SCHEMA] != footer[_SCHEMA]:
            raise ValueError("Parquet files with different columns cannot be joined.")
        for group in own_footer[_ROW_GROUPS]:
            _move(group, written)
        footer[_ROW_GROUPS] += own_footer[_ROW_GROUPS]
        footer[_ROW_COUNT] += own_footer[_ROW_COUNT]
        written += destination.write(groups)
    _write(TCompactProtocol(buffer := TMemoryBuffer()), TType.STRUCT, footer)
    encoded = buffer.getvalue()
    destination.writelines([encoded, len(encoded).to_bytes(_LENGTH_BYTES, "little"), _MAGIC])
