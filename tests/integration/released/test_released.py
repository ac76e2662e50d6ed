"""What release 1.0.0 read, stored and reported. The expected values are its own output, and never change.

test_blooms.py pins the bitmap filter.
"""

import re
from pathlib import Path

import pytest
import yaml
from support import oracle

SAMPLES = Path(__file__).parent
PLAN = SAMPLES / "plan.yaml"
STORED = {
    b"product:1": b'{"id":1,"tenant":"acme","name":"\xc3\xa9 \\"one\\"\\n","price":1.50,"live":true,"tags":["a","b"],'
                  b'"extra":{"k": [1, 2]},"seen":"2024-02-29T10:00:00.5+00:00","raw":"\\\\x00ff","note":null}',
    b"product:2": b'{"id":2,"tenant":"acme","name":"two","price":12345.678,"live":false,"tags":[],"extra":null,'
                  b'"seen":"1999-12-31T23:59:59+00:00","raw":"\\\\x","note":"x"}',
    b"product:3": b'{"id":3,"tenant":"b, c","name":"three","price":-3,"live":null,"tags":null,"extra":null,"seen":null,'
                  b'"raw":"\\\\x0d0a","note":""}',
    b"product:9": b"\x00NULL",
    b"hash:2": {b"id": b"2", b"tenant": b"acme", b"name": b"two", b"price": b"12345.678", b"live": b"f", b"tags": b"{}",
                b"extra": b"null", b"seen": b"1999-12-31 23:59:59+00", b"raw": b"", b"note": b"x"},
    b"raw:{acme}:1": b"\x00\xff",
    b"raw:{b, c}:3": b"\r\n",
    b"copy:2:1": b'{"name":"two","id":2}',
    b"copy:2:2": b'{"name":"two","id":2}',
    b"fields:acme": {b"1": b"1.50", b"2": b"12345.678"},
    b"fields:b, c": {b"3": b"-3"},
    b"list:acme": [b'\xc3\xa9 "one"\n', b"two"],
    b"list:b, c": [b"three"],
    b"set:acme": {b"1", b"2"},
    b"set:b, c": {b"3"},
    b"zset:acme": {b"1": 1.5, b"2": 12345.678},
    b"zset:b, c": {b"3": -3.0},
}
SHARDS = [
    ["copy:2:1", "copy:2:2", "list:acme", "product:2"],
    ["fields:acme", "hash:2", "product:1", "product:3", "raw:{b, c}:3", "set:acme", "set:b, c", "stale:1", "zset:acme", "zset:b, c"],
    ["fields:b, c", "list:b, c", "product:9", "raw:{acme}:1"],
]
OPTIONS = {"audit": ["--window", "1ms"], "respread": ["--match", "*"]}


@pytest.fixture(autouse=True)
def products(db):
    db((SAMPLES / "rows.sql").read_text())


def test_a_version_1_plan_and_its_lists_store_the_same_bytes(preheat, redis):
    preheat("run", PLAN)
    stored = {key: held.value for key, held in oracle.read(redis).items()}
    assert re.fullmatch(rb'\{"data":\{"id":1\},"expireAt":\d{13}\}', stored.pop(b"stale:1"))
    assert stored == STORED


def test_each_shard_writes_the_same_keys(preheat, redis):
    """Shards of different releases may run side by side."""
    written = []
    for index in range(3):
        redis("FLUSHALL")
        preheat("run", PLAN, "--shard", f"{index}/3")
        written.append([key.decode() for key in redis.keys()])
    assert written == SHARDS


def fields_of(value, prefix=""):
    if isinstance(value, dict):
        return {field for name, inner in value.items() for field in {prefix + name} | fields_of(inner, f"{prefix}{name}.")}
    return {field for item in value for field in fields_of(item, prefix)} if isinstance(value, list) else set()


def test_reports_keep_the_fields_of_schema_1(preheat):
    released = yaml.safe_load((SAMPLES / "report-fields.yaml").read_text())
    for command in ["run", *sorted(released.keys() - {"run"})]:  # the others need its keys
        report = preheat(command, PLAN, *OPTIONS.get(command, []))
        assert report["schema"] == 1 and set(released[command]) - fields_of(report) == set(), command
