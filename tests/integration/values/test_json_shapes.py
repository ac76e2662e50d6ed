"""value.names and value.compress with no framework."""

import gzip
import json
import subprocess
import zlib

from support.harness import tier
from support.wide_rows import WIDE_ROWS


def unpacked_by(program):
    return lambda packed: subprocess.run([program, "-dc"], input=packed, capture_output=True, check=True).stdout


UNPACKERS = {"zlib": zlib.decompress, "gzip": gzip.decompress, "zstd": unpacked_by("zstd"), "lz4": unpacked_by("lz4")}


def test_other_tools_unpack_rows_cells_and_markers(preheat, redis, db):
    db("CREATE TABLE items AS SELECT 1 AS id, '' AS name UNION SELECT 2, repeat('é-123456 ', 20000)")
    listed = {"hot_keys": preheat.ids([1, 2, 3]), "missing": {"value": "none"}}
    plan = preheat.plan(*(tier(name=f"{kind}-{form}", key=f"{kind}:{form}:{{id}}", value={"compress": kind, **value},
                               **listed)
                          for kind in UNPACKERS
                          for form, value in {"row": {}, "cell": {"format": "column", "column": "name"}}.items()))
    preheat("run", plan)
    for kind, unpack in UNPACKERS.items():
        for id, name in db("SELECT * FROM items"):
            assert json.loads(unpack(redis("GET", f"{kind}:row:{id}"))) == {"id": id, "name": name}
            assert unpack(redis("GET", f"{kind}:cell:{id}")).decode() == name
        assert unpack(redis("GET", f"{kind}:row:3")) == b"none"
        assert redis("STRLEN", f"{kind}:row:2") < 5000
    preheat("verify", plan)


def test_names_change_the_columns_and_nothing_inside_them(preheat, redis):
    query = """SELECT 1 AS id, 2 AS unit_price, 3 AS line_2_text, 4 AS _hidden, '{"a_b":5}'::json AS more_data"""
    preheat("run", preheat.plan(
        tier(name="camel", key="camel:{id}", query=query, value={"names": "camelCase", "types": "node-pg"}),
        tier(name="pascal", key="pascal:{id}", query=query, value={"names": "PascalCase"}),
        tier(name="hash", key="hash:{id}", query=query, value={"names": "camelCase", "format": "hash"})))
    assert redis("GET", "camel:1") == b'{"id":1,"unitPrice":2,"line2Text":3,"_hidden":4,"moreData":{"a_b":5}}'
    assert redis("GET", "pascal:1") == b'{"Id":1,"UnitPrice":2,"Line2Text":3,"_Hidden":4,"MoreData":{"a_b":5}}'
    assert redis("HGET", "hash:1", "unitPrice") == b"2"


def test_two_columns_may_not_get_one_name(preheat):
    plan = preheat.plan(tier(query='SELECT 1 AS id, 2 AS a_b, 3 AS "aB"', value={"names": "camelCase"}))
    assert "gives both a_b and aB" in preheat("run", plan, expect=2).stdout


def test_compression_leaves_the_json_of_every_type_as_it_is(preheat, redis, db):
    db(WIDE_ROWS)
    preheat("run", preheat.plan(tier(query="SELECT * FROM wide", value={"compress": "zlib"})))
    for id, expected in db("SELECT id, row_to_json(wide)::text FROM wide"):
        stored = zlib.decompress(redis("GET", f"item:{id}"))
        assert json.loads(stored, parse_float=str) == json.loads(expected, parse_float=str)
