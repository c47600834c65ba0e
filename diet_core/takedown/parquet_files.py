"""Open Parquet files, and edit them below the level of Arrow.

Arrow's types do not cover Parquet's, so a table that is read and written again can change: INT96
dates overflow, and intervals become blobs. Here, other columns are copied without being decoded.

A file is a sequence of column chunks, one for each column in each row group, and a footer that
says where they lie. A chunk is a sequence of pages, each of which stands alone.
"""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

_MAGIC = b"PAR1"
_BLOCK_BYTES = 1 << 20
_SCALARS = {
    TType.BOOL: "Bool",
    TType.BYTE: "Byte",
    TType.I16: "I16",
    TType.I32: "I32",
    TType.I64: "I64",
    TType.DOUBLE: "Double",
    TType.STRING: "Binary",
}

# The numbers of fields in parquet.thrift. Of a file's footer:
_SCHEMA, _ROW_GROUPS, _KEY_VALUES = 2, 4, 5
# Of a schema's element, and of a pair of key and value:
_PHYSICAL_TYPE, _NUM_CHILDREN, _ANNOTATIONS, _KEY = 1, 5, (6, 10), 1
# Of a row group:
_CHUNKS, _GROUP_UNCOMPRESSED, _GROUP_OFFSET, _GROUP_COMPRESSED = 1, 2, 5, 6
# Of a chunk:
_CHUNK_OFFSET, _DETAILS = 2, 3
# Of a chunk's details:
_ENCODINGS, _CODEC, _NUM_VALUES, _UNCOMPRESSED, _COMPRESSED = 2, 4, 5, 6, 7
_DATA_OFFSET, _DICTIONARY_OFFSET, _POINTERS_TO_INDEXES = 9, 11, (10, 14, 15)


class _List(NamedTuple):
    kind: int
    items: list[Any]


class _Struct(dict[int, Any]):
    """A Thrift structure: values by field number. Fields that we do not know pass through."""

    def __init__(self) -> None:
        self.kinds: dict[int, int] = {}

    def only(self, numbers: Iterable[int]) -> "_Struct":
        struct = _Struct()
        struct.kinds = dict(self.kinds)
        struct.update({number: self[number] for number in numbers if number in self})
        return struct


def open_parquet(path: Path, int96_unit: str = "us") -> pq.ParquetFile:
    """Open a file. INT96 dates are read in microseconds, since nanoseconds end in the year 2262."""
    # Without a buffer, Arrow reads a whole row group, which may be the whole file.
    options = {"buffer_size": _BLOCK_BYTES, "pre_buffer": False}
    try:
        return pq.ParquetFile(path, coerce_int96_timestamp_unit=int96_unit, **options)
    except pa.ArrowNotImplementedError:
        # The writer's note on its own types has one that Arrow lacks, such as Polars' Int128.
        with path.open("rb") as file:
            footer = _read_footer(file)
        pairs = footer.get(_KEY_VALUES, _List(0, [])).items
        pairs[:] = [pair for pair in pairs if pair[_KEY] != b"ARROW:schema"]
        metadata = pq.read_metadata(io.BytesIO(_MAGIC + _footer_bytes(footer)))
        return pq.ParquetFile(path, metadata=metadata, **options)


def replace_chunks(
    source: Path, draft: Path, column: str, new_chunks: Mapping[int, Iterator[pa.RecordBatch]]
) -> Iterator[None]:
    """Copy a file, with new values for a column of lists in some row groups. Yield at each batch.

    Page indexes and Bloom filters, which lie between the chunks and the footer, are left out.
    """
    with open_parquet(source) as file:
        metadata, leaf = file.metadata, _leaves(file)[column][0]
    with source.open("rb") as old, draft.open("wb") as new:
        footer = _read_footer(old)
        new.write(_MAGIC)
        for number, group in enumerate(footer[_ROW_GROUPS].items):
            group_start, chunks = new.tell(), group[_CHUNKS].items
            for position, chunk in enumerate(chunks):
                chunk = chunks[position] = chunk.only([_CHUNK_OFFSET, _DETAILS])
                chunk[_CHUNK_OFFSET] = 0  # required, but no longer used
                if position == leaf and number in new_chunks:
                    codec = metadata.row_group(number).column(leaf).compression
                    yield from _encode_chunk(chunk, new_chunks[number], codec, new)
                else:
                    _copy_chunk(chunk[_DETAILS], old, new)
            group[_GROUP_UNCOMPRESSED] = sum(chunk[_DETAILS][_UNCOMPRESSED] for chunk in chunks)
            optional = {_GROUP_OFFSET: group_start, _GROUP_COMPRESSED: new.tell() - group_start}
            group.update({field: value for field, value in optional.items() if field in group})
        new.write(_footer_bytes(footer))


def differs_elsewhere(source: Path, copy: Path, column: str, groups: Iterable[int]) -> bool:
    """Compare two files but for one column in some row groups, with Arrow reading the footers."""
    with open_parquet(source) as old, open_parquet(copy) as new:
        replaced = {(group, _leaves(old)[column][0]) for group in groups}
        outlines = [
            (file.schema, file.metadata.metadata, file.metadata.num_rows, file.num_row_groups)
            for file in (old, new)
        ]
        if outlines[0] != outlines[1]:
            return True
    with source.open("rb") as old_bytes, copy.open("rb") as new_bytes:
        for group in range(old.num_row_groups):
            for leaf in range(old.metadata.num_columns):
                if (group, leaf) in replaced:
                    continue
                before, after = (
                    _contents(file.metadata.row_group(group).column(leaf), stream)
                    for file, stream in ((old, old_bytes), (new, new_bytes))
                )
                if any(one != other for one, other in zip(before, after, strict=False)):
                    return True
    return False


def restore_annotations(draft: Path, source: Path) -> None:
    """Give columns back the Parquet types that Arrow dropped, such as INTERVAL."""
    with open_parquet(source) as old, open_parquet(draft) as new, source.open("rb") as old_bytes:
        old_elements = _leaf_elements(_read_footer(old_bytes))
        old_leaves, new_leaves = _leaves(old), _leaves(new)
        types = {field.name: field.type for field in old.schema_arrow}
        same = [field.name for field in new.schema_arrow if types.get(field.name) == field.type]
    with draft.open("rb+") as file:
        footer = _read_footer(file)
        new_elements = _leaf_elements(footer)
        for name in same:
            for old_leaf, new_leaf in zip(old_leaves[name], new_leaves[name], strict=True):
                original, element = old_elements[old_leaf], new_elements[new_leaf]
                if original[_PHYSICAL_TYPE] == element[_PHYSICAL_TYPE]:
                    element.update(original.only(_ANNOTATIONS))
                    element.kinds |= original.kinds
        _seek_footer(file)
        file.write(_footer_bytes(footer))
        file.truncate()


def _leaves(file: pq.ParquetFile) -> dict[str, list[int]]:
    """Return the positions of each column's chunks in a row group. A nested column has several."""
    leaves: dict[str, list[int]] = {}
    for position, path in enumerate(file.reader.column_paths):
        leaves.setdefault(path[0], []).append(position)
    return leaves


def _leaf_elements(footer: _Struct) -> list[_Struct]:
    return [element for element in footer[_SCHEMA].items[1:] if not element.get(_NUM_CHILDREN)]


def _encode_chunk(
    chunk: _Struct, batches: Iterator[pa.RecordBatch], codec: str, new: BinaryIO
) -> Iterator[None]:
    """Have Arrow write each batch as a small file, and join their pages into one chunk."""
    # Without the fields that describe the old values, such as their statistics.
    details = chunk[_DETAILS] = chunk[_DETAILS].only([*range(1, _COMPRESSED + 1), _DATA_OFFSET])
    details.update({_NUM_VALUES: 0, _UNCOMPRESSED: 0, _COMPRESSED: 0, _DATA_OFFSET: new.tell()})
    compression = "NONE" if codec == "UNCOMPRESSED" else codec
    for batch in batches:
        yield
        sink = pa.BufferOutputStream()
        options = {"use_dictionary": False, "write_statistics": False, "store_schema": False}
        pq.write_table(pa.table(batch), sink, compression=compression, **options)
        encoded = sink.getvalue()
        (group,) = _read_footer(pa.BufferReader(encoded))[_ROW_GROUPS].items
        part = group[_CHUNKS].items[0][_DETAILS]
        new.write(encoded.slice(part[_DATA_OFFSET], part[_COMPRESSED]))
        details.update(part.only([_ENCODINGS, _CODEC]))
        for total in (_NUM_VALUES, _UNCOMPRESSED, _COMPRESSED):
            details[total] += part[total]


def _copy_chunk(details: _Struct, old: BinaryIO, new: BinaryIO) -> None:
    # Writers put 0 for a page that a chunk does not have.
    offsets = [field for field in (_DICTIONARY_OFFSET, _DATA_OFFSET) if details.get(field)]
    start = min((details[field] for field in offsets), default=0)
    for field in offsets:
        details[field] += new.tell() - start
    for field in _POINTERS_TO_INDEXES:
        details.pop(field, None)
    new.writelines(_blocks(old, start, details[_COMPRESSED]))


def _contents(chunk: pq.ColumnChunkMetaData, file: BinaryIO) -> Iterator[object]:
    start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
    yield chunk.num_values, chunk.compression, chunk.total_compressed_size
    yield from _blocks(file, start, chunk.total_compressed_size)


def _blocks(file: BinaryIO, start: int, length: int) -> Iterator[bytes]:
    file.seek(start)
    for done in range(0, length, _BLOCK_BYTES):
        yield file.read(min(_BLOCK_BYTES, length - done))


def _seek_footer(file: BinaryIO) -> None:
    """Go to the footer, which is followed by its length and the magic word, of 4 bytes each."""
    file.seek(-8, os.SEEK_END)
    file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)


def _read_footer(file: BinaryIO) -> _Struct:
    _seek_footer(file)
    return _read_value(TCompactProtocol(TMemoryBuffer(file.read())), TType.STRUCT)


def _footer_bytes(footer: _Struct) -> bytes:
    _write_value(TCompactProtocol(buffer := TMemoryBuffer()), TType.STRUCT, footer)
    encoded = buffer.getvalue()
    return encoded + len(encoded).to_bytes(4, "little") + _MAGIC


def _read_value(protocol: TCompactProtocol, kind: int) -> Any:
    if kind == TType.LIST:
        item_kind, size = protocol.readListBegin()
        items = [_read_value(protocol, item_kind) for _ in range(size)]
        protocol.readListEnd()
        return _List(item_kind, items)
    if kind != TType.STRUCT:
        return getattr(protocol, f"read{_SCALARS[kind]}")()
    struct = _Struct()
    protocol.readStructBegin()
    while (field := protocol.readFieldBegin())[1] != TType.STOP:
        _, field_kind, number = field
        struct.kinds[number], struct[number] = field_kind, _read_value(protocol, field_kind)
        protocol.readFieldEnd()
    protocol.readStructEnd()
    return struct


def _write_value(protocol: TCompactProtocol, kind: int, value: Any) -> None:
    if kind == TType.LIST:
        protocol.writeListBegin(value.kind, len(value.items))
        for item in value.items:
            _write_value(protocol, value.kind, item)
        protocol.writeListEnd()
    elif kind == TType.STRUCT:
        protocol.writeStructBegin("")
        for number in sorted(value):
            protocol.writeFieldBegin("", value.kinds[number], number)
            _write_value(protocol, value.kinds[number], value[number])
            protocol.writeFieldEnd()
        protocol.writeFieldStop()
        protocol.writeStructEnd()
    else:
        getattr(protocol, f"write{_SCALARS[kind]}")(value)
