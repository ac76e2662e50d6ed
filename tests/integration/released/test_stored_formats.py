"""The keys and bytes that each framework gets stay as they are, or `verify` would fault a cache that an earlier
release warmed. The samples are preheat's own output; the tests in clients/ show that the libraries read it."""

import re
from pathlib import Path

import yaml
from support.wide_rows import WIDE_ROWS

SAMPLES = Path(__file__).parent


def stored(redis, key):
    if redis("TYPE", key) == b"hash":
        return redis.client.hget(key, "data")
    return re.sub(rb'"expires":\d{13}', b'"expires":0', redis.client.get(key))


def test_each_framework_stores_the_same_bytes(preheat, db, redis):
    db(WIDE_ROWS + "ALTER TABLE wide DROP long_text")
    preheat("run", SAMPLES / "frameworks.yaml")
    assert {key.decode(): stored(redis, key) for key in redis.keys()} == yaml.safe_load(
        (SAMPLES / "frameworks-stored.yaml").read_text())
