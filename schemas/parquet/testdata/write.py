"""Writes, into the folder that it is given, the files whose rows written.txt has."""
import datetime as dt
import sys
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq


def write(name, table, **options):
    pq.write_table(table, f"{sys.argv[1]}/{name}.parquet", **options)


def column(kind, first, second):
    return pa.array([first, second, None] * 500, kind)


noon = dt.datetime(2026, 7, 1, 12, 0, 0, 250000)
types = pa.table({
    "bool": column(pa.bool_(), True, False),
    "int8": column(pa.int8(), -128, 127),
    "uint16": column(pa.uint16(), 0, 65535),
    "uint32": column(pa.uint32(), 1, 2**32 - 1),
    "int64": column(pa.int64(), -2**63, 2**63 - 1),
    "uint64": column(pa.uint64(), 1, 2**64 - 1),
    "half": column(pa.float32(), -1.5, 2**-24).cast(pa.float16()),
    "float": column(pa.float32(), 1.1, -2),
    "double": column(pa.float64(), 0.1, 1e300),
    "small": column(pa.decimal128(5, 2), Decimal("-999.99"), Decimal("0.01")),
    "large": column(pa.decimal128(38, 1), Decimal("-" + "9" * 37 + ".9"), Decimal("0.1")),
    "string": column(pa.large_string(), "", "größe"),
    "binary": column(pa.binary(), b"", b"\xff"),
    "fixed": column(pa.binary(2), b"ab", b"\0\0"),
    "uuid": column(pa.binary(16), uuid.UUID(int=2**127 + 1).bytes, bytes(16)).cast(pa.uuid()),
    "date": column(pa.date32(), dt.date(1, 1, 1), dt.date(9999, 12, 31)),
    "millis": column(pa.timestamp("ms", "UTC"), noon, -1),
    "nanos": column(pa.timestamp("ns", "Asia/Tokyo"), 1000, -1000),
    "local": column(pa.timestamp("us"), noon, 0),
    "time": column(pa.time64("ns"), 1, noon.time()),
    "time32": column(pa.time32("ms"), 0, noon.time()),
    "null": column(pa.null(), None, None),
    "list": column(pa.list_(pa.list_(pa.int32())), [[1, None], None, []], []),
    "map": column(pa.map_(pa.string(), pa.map_(pa.string(), pa.int32())), [("a", [("b", 1), ("c", None)]), ("d", None)], []),
    "struct": column(pa.struct([("a", pa.int32()), ("b", pa.struct([("c", pa.string())]))]), {"a": 1, "b": {"c": "x"}}, {}),
    "items": column(pa.list_(pa.struct([("sku", pa.string()), ("n", pa.int32())])), [{"sku": "a", "n": 1}, None, {"n": 2}], []),
})
for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]:
    write("types-" + codec, types, compression=codec, row_group_size=1000, data_page_size=100, write_batch_size=7)
write("types-v2", types, data_page_version="2.0", use_dictionary=False, store_decimal_as_integer=True, write_page_checksum=True,
      use_compliant_nested_type=False, column_encoding={
          "int64": "DELTA_BINARY_PACKED", "string": "DELTA_BYTE_ARRAY", "binary": "DELTA_LENGTH_BYTE_ARRAY", "double": "BYTE_STREAM_SPLIT"})

write("int96", pa.table({"at": pa.array([-1000, 1782907200250000000, 1], pa.timestamp("ns"))}), use_deprecated_int96_timestamps=True)
write("unfit", pa.table({
    "at": pa.array([1, 0, 0, 0, 0, 0], pa.timestamp("ns", "UTC")),
    "far": pa.array([0, 2**62, 0, 0, 0, 0], pa.timestamp("ms", "UTC")),
    "days": pa.array([[0], [], [0, 3000000], None, [1], [2]], pa.list_(pa.date32())),
    "text": pa.array([b"", b"", b"", b"\xff", b"a", b"\xff"], pa.binary()).view(pa.string()),
}))
write("unreadable", pa.table({
    "wide": pa.array([1], pa.decimal256(39, 0)),
    "by_number": pa.array([[(1, "a")]], pa.map_(pa.int32(), pa.string())),
    "id": pa.array([1]),
}))
write("empty", pa.table({"id": pa.array([], pa.int64())}))
