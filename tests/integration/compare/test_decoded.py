"""verify and preview on decoded values. The application's values come from Python's own libraries."""

import gzip
import json
import pickle
import sys
import time
import zlib

import pytest
from support.harness import make_items, tier

PICKLER = """
import base64, json, pickle, sys
for line in sys.stdin:
    value = pickle.dumps(json.loads(line)["row"], int(open("protocol").read()))
    print(json.dumps({"value_base64": base64.b64encode(value).decode()}), flush=True)
"""


def row(number, **changes):
    return {"name": f"item {number}", "id": number, **changes}


def fields(report):
    return {found["key"]: [(field["path"], field["kind"], field["redis"], field["plan"]) for field in found["fields"]]
            for found in report["differences"]}


@pytest.mark.parametrize("settings, dump", [
    ({}, lambda value: json.dumps(value, indent=1)),
    ({"value": {"compress": "gzip"}}, lambda value: gzip.compress(json.dumps(value).encode(), 1)),
    ({"value": {"format": "pickle"}}, lambda value: pickle.dumps(value, 2)),
    ({"value": {"format": "pickle", "compress": "zlib"}}, lambda value: zlib.compress(pickle.dumps(value, 5))),
    ({"logical_expiry": {"field": "until", "data": "row", "unit": "s"}},
     lambda value: json.dumps({"until": time.time() + 500, "row": value})),
])
def test_verify_takes_the_applications_bytes_and_names_fields(preheat, db, redis, settings, dump):
    make_items(db, 5)
    plan = preheat.plan(tier(**settings))
    for number, value in enumerate([row(1), row(2), row(3, name="old"), row(4, id="4", stock=1)], 1):
        redis.client.setex(f"item:{number}", 900, dump(value))
    redis.client.setex("item:5", 900, b"\x80 no value at all")
    assert fields(preheat("verify", plan, expect=3))["item:4"][0] == ("id", "incompatible", "a string", "an integer")
    report = preheat("verify", plan, "--values", expect=3)
    assert report.counts("checked", "absent", "different") == (5, 0, 3)
    assert fields(report) == {"item:3": [("name", "changed", '"old"', '"item 3"')],
                              "item:4": [("id", "incompatible", '"4"', "4"), ("stock", "incompatible", "1", None)]}
    assert preheat("verify", plan, "--exact", expect=3).counts("different") == (5,)


def test_verify_names_a_hashs_fields(preheat, db, redis):
    make_items(db, 2)
    db("""ALTER TABLE items ADD doc jsonb DEFAULT '{"a": 1, "b": 2}'""")
    plan = preheat.plan(tier(value={"format": "hash"}))
    preheat("run", plan)
    redis.client.hset("item:1", "doc", '{"b":2,"a":1}')
    redis.client.hset("item:2", mapping={"name": "old", "doc": '{"a":1,"b":3}'})
    assert "    name differs\n    doc differs\n" in preheat("verify", plan, expect=3, text=True).stdout
    printed = preheat("verify", plan, "--values", expect=3, text=True).stdout
    assert "item:1" not in printed
    assert '  "item:2" is different from its row\n    name is "old" in Redis and "item 2" in the plan\n' in printed
    assert "    doc.b is 3 in Redis and 2 in the plan\n" in printed


def test_verify_decodes_what_a_command_makes(preheat, db):
    make_items(db, 3)
    plan = preheat.plan(tier(value={"command": [sys.executable, "-S", preheat.write("encode.py", PICKLER)]}))
    preheat.write("protocol", "2")
    preheat("run", plan)
    preheat.write("protocol", "4")
    db("UPDATE items SET name = 'new' WHERE id = 2")
    report = preheat("verify", plan, "--values", expect=3)
    assert report.counts("different") == (1,) and fields(report) == {"item:2": [("name", "changed", '"item 2"', '"new"')]}


def test_verify_pairs_each_reply_with_its_row_past_one_batch(preheat, db, redis):
    make_items(db, 40)
    db("UPDATE items SET name = repeat(id::text || ' ', CASE id WHEN 30 THEN 1500000 ELSE 100000 END)")
    plan = preheat.plan(tier(copies=2), write={"max_value_size": "8MiB"})
    preheat("run", plan)
    for key in redis.keys():
        redis.client.setex(key, 900, json.dumps(json.loads(redis("GET", key))))
    preheat("verify", plan)
    db("UPDATE items SET name = name || '!' WHERE id IN (30, 39)")
    assert preheat("verify", plan, expect=3).counts("different") == (4,)


@pytest.mark.parametrize("settings", [{}, {"missing": {"value": "gone"}}])
def test_the_applications_null_marker_is_no_finding(preheat, db, redis, settings):
    make_items(db, 1)
    plan = preheat.plan(tier(hot_keys=[1, 2, 3, 4, 5], **settings))
    preheat("run", plan)
    for number, value in enumerate(["null", "__NULL__", pickle.dumps(None), json.dumps(row(5))], 2):
        redis.client.setex(f"item:{number}", 900, value)
    assert preheat("verify", plan, expect=3)["findings"] == ['"item:5" holds a value, but has no row']


def test_preview_shows_values_decoded_and_whole(preheat, db):
    make_items(db, 1)
    db("UPDATE items SET name = repeat('é', 3000)")
    whole = '{"id": 1, "name": "' + "é" * 3000 + '"}'
    plan = preheat.plan(tier(value={"format": "pickle", "compress": "zlib"}))
    brief = preheat("preview", plan, text=True).stdout
    assert whole[:50] in brief and "é..." in brief
    assert whole + "\n" in preheat("preview", plan, "--values", text=True).stdout
    sample = preheat("preview", preheat.plan())["tiers"][0]["samples"][0]
    assert json.loads(sample["value"]) == json.loads(whole) and sample["decoded"] == whole and not sample["value_is_cut"]
