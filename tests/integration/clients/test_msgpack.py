"""MessagePack and go-redis/cache's entries, as Python's msgpack reads them."""

import json
from datetime import datetime, timezone

import msgpack
import pytest

from support.harness import tier
from support.recipes import recipe
from support.wide_rows import WIDE_ROWS

# The types of the Go fields that pgx scans these columns into, in the nearest that Python has.
AS_PGX = """SELECT id, is_new, small_count, stock_count, big_count, unit_price::text, light_weight::float8,
    heavy_weight, title, long_text, sku_code, uuid_send(public_id), raw_bytes,
    born_on::timestamp AT TIME ZONE 'UTC', opens_at::text, local_stamp AT TIME ZONE 'UTC', updated_at,
    (extract(epoch FROM lead_time) * 1e9)::bigint, tags, size_grid, old_prices::text[], details::text
    FROM wide WHERE id = %s"""


def unpack(stored):
    return msgpack.unpackb(stored, timestamp=3)


def plain(cell):
    if isinstance(cell, datetime):
        return cell.astimezone(timezone.utc)
    return bytes(cell) if isinstance(cell, memoryview) else cell


@pytest.mark.parametrize("fields, ending", [({"value": "msgpack"}, b""), ({"cache": "go-redis-cache"}, b"\0")])
def test_every_type(preheat, db, redis, fields, ending):
    db(WIDE_ROWS)
    preheat("run", preheat.plan(tier(query="SELECT * FROM wide", **fields)))
    for number in (1, 2, 3):
        stored = redis("GET", f"item:{number}")
        *cells, details = db(AS_PGX, number)[0]
        expected = [*map(plain, cells), details and json.loads(details, parse_int=float)]
        assert stored.endswith(ending)
        assert repr(list(unpack(stored.removesuffix(ending)).values())) == repr(expected)


def test_the_recipe(preheat, db, redis):
    db("CREATE TABLE products AS SELECT 7::bigint AS id, 'tea' AS name, 4.50 AS unit_price")
    preheat("run", preheat.write("plan.yaml", recipe("go-redis/cache")))
    assert unpack(redis("GET", "product:7")[:-1]) == {"ID": 7, "Name": "tea", "UnitPrice": "4.50"}


def test_single_cells_lists_and_markers(preheat, db, redis):
    query = r"SELECT 1 AS id, 'é' AS word, '\x00ff'::bytea AS raw, 5::int2 AS small WHERE 1 = ANY($1)"
    values = {"word": {"column": "word"}, "raw": {"column": "raw"}, "small": {"column": "small"},
              "many": {"column": "word", "rows": "many"}}
    tiers = [tier(name=name, key=name + ":{id}", query=query, hot_keys=[1], value=value) for name, value in values.items()]
    tiers[0].update(hot_keys=[1, 2], missing={"value": None})
    preheat("run", preheat.plan(*tiers, cache="go-redis-cache"))
    assert {key: redis("GET", key) for key in redis.keys()} == {
        b"word:1": "é".encode(), b"word:2": b"", b"raw:1": b"\0\xff", b"small:1": b"\xd1\0\5\0",
        b"many:1": msgpack.packb(["é"]) + b"\0"}


@pytest.mark.parametrize("types, cell, words", [
    ("pgx", "interval '1 month'", "time.Duration"), ("pgx", "'[1e999]'::json", "float64"),
    ("postgres", "0.12345678901234567891", "would round"), ("postgres", "18446744073709551616", "64 bits")])
def test_a_value_that_would_change_is_a_bad_row(preheat, redis, types, cell, words):
    plan = preheat.plan(tier(query=f"SELECT 1 AS id, {cell} AS odd", value={"format": "msgpack", "types": types}))
    report = preheat("run", plan, expect=1)
    assert words in report.stdout and "column odd" in report.stdout and redis.keys() == []
