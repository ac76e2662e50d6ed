"""node-postgres and Keyv 4, 5 and 6 judge what preheat writes for Node."""

import json
import math
import os
import random
import struct
import subprocess
from pathlib import Path

import pytest
import yaml

from support.harness import tier
from support.recipes import recipe
from support.wide_rows import WIDE_ROWS

WIDE = "SELECT * FROM wide ORDER BY id"
LOOKUP = "SELECT * FROM wide WHERE id = ANY($1)"
ODD_ROW = r"""SELECT 1 AS id, 26::oid AS oid, '{1,2}'::oid[] AS oids, point(1.5, -2e30) AS point,
    ARRAY[point(1, 2), NULL] AS points, circle '<(1,2),3.5>' AS circle, '{10.0.0.1/8}'::inet[] AS hosts,
    '{10.0.0.0/8}'::cidr[] AS nets, '{08:00:2b:01:02:03}'::macaddr[] AS cards, '{1.5}'::money[] AS sums,
    '{01:02+03}'::timetz[] AS clocks, ARRAY[numrange(1, 2)] AS ranges, '{a,b}'::name[] AS names,
    '{9223372036854775807}'::bigint[] AS bigs, '{t,NULL}'::bool[] AS flags, ARRAY['\x01'::bytea] AS blobs,
    '{0.10,12345678901234567890.123}'::numeric[] AS prices, 'NaN'::numeric AS nan, '-0'::float8 AS zero,
    '{0001-01-01,12345-01-01,275760-09-13}'::date[] AS days, int4range(1, 3) AS range, '01:02'::time AS time,
    '{1880-01-01 00:00:00.9999,20000-01-01}'::timestamptz[] AS moments, ARRAY[gen_random_uuid()] AS uuids,
    '{0,-1 year -2 mons +3 days -04:05:06.000007,100:00:00.12,14 mons}'::interval[] AS spans,
    ARRAY['{"a": 1.0}'::jsonb] AS documents, E'\x01\x1f\x7f\u2028/' AS controls,
    '{"b": 1, "10": 2, "a": {"x": 1, "x": [1E2, -0, 1.50, 1e-400]}, "9": 3, "b": "\u00e9\/\u0000", "01": 4,
      "4294967295": 5, "4294967294": 6, "": 7, "__proto__": 8}'::json AS document"""


@pytest.fixture
def node(redis, db):
    def run(*steps):
        program = Path(__file__).parent / "node" / "application.js"
        done = subprocess.run(["node", program, redis.url, db.url], input=json.dumps(steps), text=True,
                              capture_output=True, env={**os.environ, "TZ": "UTC"}, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
    return run


def awkward_numbers():
    rng = random.Random(1)
    numbers = [2.0 ** n for n in range(-1074, 1024)] + [float(f"1e{n}") for n in range(-30, 31)]
    numbers += [struct.unpack("d", rng.randbytes(8))[0] for _ in range(1000)]
    numbers += [rng.uniform(-1, 1) * 10 ** rng.randint(-8, 23) for _ in range(2000)]
    return [number for number in numbers if math.isfinite(number)]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_node_pg_gives_the_bytes_of_json_stringify(preheat, redis, db, node, zone):
    db(WIDE_ROWS)
    db("CREATE TABLE numbers AS SELECT id, x::float8 AS real, x::json AS parsed, "
       "timestamptz '2026-01-01 00:00Z' + id * interval '1 ms' AS at "
       "FROM unnest(%s) WITH ORDINALITY AS t(x, id)", [f"{number:.20g}" for number in awkward_numbers()])
    db(f"CREATE TABLE odd AS {ODD_ROW}")
    queries = {name: f"SELECT * FROM {name} ORDER BY id" for name in ("wide", "odd", "numbers")}
    tiers = [tier(name=name, key=name + ":{id}", query=sql, value={"types": "node-pg"})
             for name, sql in queries.items()]
    preheat("run", preheat.plan(*tiers, postgres={"timezone": zone}))
    for name, rows in zip(queries, node(*({"do": "stringify", "sql": sql} for sql in queries.values()))):
        stored = redis.each("GET", [f"{name}:{i + 1}" for i in range(len(rows))])
        assert rows and [value.decode() for value in stored] == rows


def test_every_keyv_reads_rows_cells_and_markers(preheat, db, node):
    db(WIDE_ROWS)
    readers = [{"version": version, "namespace": namespace} for version in (4, 5, 6) for namespace in (None, "shop")]
    plans = [(reader["version"], reader["namespace"]) for reader in readers] + [(6, "made")]
    readers.append({"version": 5, "namespace": "made", "factory": True})
    tiers = []
    for i, (version, prefix) in enumerate(plans):
        shared = {"cache": {"framework": "keyv", "version": version, **({"prefix": prefix} if prefix else {})},
                  "query": LOOKUP, "hot_keys": preheat.ids([1, 2, 3, 4]), "missing": {"value": None}}
        tiers += [tier(name=f"row{i}", key="row:{id}", **shared),
                  tier(name=f"cell{i}", key="cell:{id}", value={"column": "long_text"}, **shared)]
    preheat("run", preheat.plan(*tiers))
    keys = ["row:1", "row:2", "row:3", "row:4", "cell:2", "row:5"]
    rows, *read = node({"do": "query", "sql": WIDE}, *({"do": "get", "keys": keys, **reader} for reader in readers))
    assert "Buffer 00ff0d0a" in rows[0]
    assert read == [[*rows, "null", '":x"', "miss"]] * len(readers)


@pytest.mark.parametrize("version", [4, 5, 6])
def test_verify_accepts_what_keyv_wrote(preheat, db, node, version):
    db(WIDE_ROWS)
    node({"do": "set", "version": version, "sql": WIDE, "keys": [f"item:{i}" for i in (1, 2, 3, 4)], "ttl": 3600000})
    plan = preheat.plan(tier(query=LOOKUP, hot_keys=preheat.ids([1, 2, 3, 4]), missing={"value": None}),
                        cache={"framework": "keyv", "version": version})
    preheat("verify", plan)
    db("UPDATE wide SET title = 'changed' WHERE id = 2")
    assert "1 different" in preheat("verify", plan, expect=3)["error"]


def test_keyv_reads_a_list_of_rows(preheat, db, node):
    db(WIDE_ROWS)
    query = "SELECT 1 AS shelf, * FROM wide WHERE 1 = ANY($1::int[]) ORDER BY id"
    preheat("run", preheat.plan(tier(key="shelf:{shelf}", query=query, hot_keys=preheat.ids([1, 2]),
                                     value={"rows": "many"}), cache="keyv"))
    rows, read = node({"do": "query", "sql": query.replace("$1", "'{1}'")},
                      {"do": "get", "version": 6, "keys": ["shelf:1", "shelf:2"]})
    assert read == [f"[{','.join(rows)}]", "[]"]


def test_the_recipe(preheat, db, node):
    db("CREATE TABLE products AS SELECT 7::bigint AS id, 'Tea' AS name, 4.50 AS unit_price")
    assert yaml.safe_load(recipe("Keyv"))["cache"]["version"] == 5
    preheat("run", preheat.write("plan.yaml", recipe("Keyv")))
    rows, read = node({"do": "query", "sql": "SELECT * FROM products"},
                      {"do": "get", "version": 5, "keys": ["product:7"]})
    assert read == rows == ['{"id":"7","name":"Tea","unit_price":"4.50"}']


def test_keyv_5_on_the_adapter_of_version_3_has_the_keys_of_keyv_4(preheat, redis, db, node):
    db("CREATE TABLE items AS SELECT g AS id, md5(g::text) AS name FROM generate_series(1, 20) g")
    application = {"version": "5-redis3", "keys": [f"item:{i}" for i in range(1, 21)]}
    sql = "SELECT * FROM items ORDER BY id"
    node({"do": "set", **application, "sql": sql, "ttl": 600000})
    refused = preheat("run", preheat.plan(cache={"framework": "keyv", "version": 5}), expect=3)["tiers"][0]["compare"]
    assert refused["finding"] == "misnamed" and "version: 4" in refused["hint"]
    learned = preheat("learn")["yaml"]
    redis("FLUSHALL")
    preheat("run", preheat.write("learned.yaml", learned))
    read, rows = node({"do": "get", **application}, {"do": "query", "sql": sql})
    assert read == rows
