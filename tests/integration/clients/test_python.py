"""Django and Flask-Caching read what preheat wrote.

PREHEAT_TEST_PYTHON names an interpreter with Django 4 or later, django-redis 5.3 or later and pyzstd.
It adds what Debian 12 lacks: Django's own RedisCache, and the gzip and zstd compressors.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.recipes import recipe
from support.wide_rows import WIDE_ROWS

NEWER_PYTHON = os.environ.get("PREHEAT_TEST_PYTHON")
DJANGO_REDIS = "django_redis.cache.RedisCache"
LIBRARIES = {"django": [DJANGO_REDIS], "flask": ["flask"]}
COMPRESSORS = {"zlib": "ZlibCompressor", "lz4": "Lz4Compressor"}
if NEWER_PYTHON:
    LIBRARIES["django"].append("django.core.cache.backends.redis.RedisCache")
    COMPRESSORS.update(gzip="GzipCompressor", zstd="ZStdCompressor")
JSON = {"SERIALIZER": "django_redis.serializers.json.JSONSerializer"}
MSGPACK = {"SERIALIZER": "django_redis.serializers.msgpack.MSGPackSerializer"}

EDGES = """
    SELECT 1 AS id, ARRAY[255, 256, -1, 2147483648, -2147483649] AS integers,
           ARRAY[0, 0.000001, 0.0000001, -0.000000150, 0.0000000, 0.000000, 'NaN', '-Infinity']::numeric[] AS decimals,
           ARRAY[1, '-0', 1e30, 5e-324]::float8[] AS floats,
           ARRAY['1 year 2 mons', '-1 year -2 mons +3 days -04:05:06.7', '100 hours', '0']::interval[] AS spans,
           ARRAY['0001-01-01 00:00Z', '9999-12-31 23:59:59.999999Z']::timestamptz[] AS instants,
           'ffffffff-ffff-ffff-ffff-fffffffffffe'::uuid AS top,
           '[9223372036854775808, -9223372036854775809, -18446744073709551616, 1.0, 1e2]'::json AS nested"""


class Checks:
    """Collects tiers and questions, so that preheat and Python each start once."""

    def __init__(self, preheat, redis, db):
        self.preheat, self.redis, self.db = preheat, redis, db
        self.tiers, self.questions = [], []
        db(WIDE_ROWS)

    def ask(self, libraries, key, sql, shape="dict", config=None):
        self.questions += [dict(library=library, config=config or {}, key=key, sql=sql, shape=shape)
                           for library in libraries]

    def warm(self, query, **fields):
        name = f"t{len(self.tiers)}"
        self.tiers.append({"name": name, "key": name + ":{id}", "query": query, **fields})
        return name

    def add(self, libraries, query="SELECT * FROM wide", ids=(1, 2, 3), select="*", shape="dict", config=None,
            **fields):
        name = self.warm(query, **fields)
        for i in ids:
            self.ask(libraries, f"{name}:{i}", f"SELECT {select} FROM ({query}) q WHERE id = {i}", shape, config)

    def compare(self):
        command = [NEWER_PYTHON or sys.executable, Path(__file__).with_name("python_reader.py"), self.redis.url,
                   self.db.url]
        answers = json.loads(subprocess.check_output(command, input=json.dumps(self.questions), text=True))
        assert len(answers) == len(self.questions) > 0
        for question, (cached, fetched) in zip(self.questions, answers):
            assert cached.split(", ") == fetched.split(", "), question

    def run(self, **fields):
        self.preheat("run", self.preheat.plan(*self.tiers, **fields))
        self.compare()


@pytest.fixture
def checks(preheat, redis, db):
    return Checks(preheat, redis, db)


@pytest.mark.parametrize("framework", LIBRARIES)
def test_the_library_reads_what_psycopg_would_have_returned(checks, preheat, redis, framework):
    libraries = LIBRARIES[framework]
    checks.add(libraries)
    checks.add(libraries, EDGES, [1])
    checks.add(libraries, "SELECT 1 AS id, ARRAY['NaN', 'Infinity']::float8[] AS odd", [1])
    for column in ("big_count", "is_new", "unit_price", "title", "raw_bytes"):
        checks.add(libraries, select=column, shape="cell", value={"column": column})
    checks.add(libraries, "SELECT 1 AS id, '12' AS digits", [1], "digits", "cell", value={"column": "digits"})
    two = {"columns": ["id", "unit_price"]}
    checks.add(libraries, select='id, unit_price AS "unitPrice"', value={**two, "names": "camelCase"})
    for name in ("__main__.Product", "__main__.Plain", "collections.OrderedDict"):
        checks.add(libraries, select="id, unit_price", shape=name.split(".")[1], value={**two, "class": name})

    listed = {"query": "SELECT id FROM wide WHERE id = ANY($1)", "hot_keys": preheat.ids([1, 9])}
    checks.ask(libraries, checks.warm(**listed, missing={"value": None}) + ":9", "SELECT NULL", "cell")
    checks.ask(libraries, checks.warm(**listed, missing={"value": "gone"}) + ":9", "SELECT 'gone'", "cell")
    checks.ask(libraries, checks.warm(**listed, value={"rows": "many"}) + ":9", "SELECT WHERE false", "list")
    grouped = "SELECT 1 AS id, unit_price, updated_at FROM wide ORDER BY 2"
    checks.ask(libraries, checks.warm(grouped, value={"rows": "many"}) + ":1", grouped, "list")

    if framework == "django":
        checks.add(libraries, config={"KEY_PREFIX": "shop", "VERSION": 2},
                   cache={"framework": "django", "prefix": "shop", "version": 2})
    else:
        checks.add(libraries, config={"CACHE_KEY_PREFIX": "shop/"}, cache={"framework": "flask", "prefix": "shop/"})
    checks.run(cache=framework, ttl={"base": "1h", "timezone": "Asia/Kolkata"})
    assert redis("INCR", {"django": ":1:", "flask": "flask_cache_"}[framework] + "t3:2") == 1 - 2**63


def test_django_redis_reads_with_its_compressors_and_serializers(checks, db):
    def add(options, *arguments, **fields):
        checks.add([DJANGO_REDIS], *arguments, config={"OPTIONS": options}, **fields)

    compressors = {kind: {"COMPRESSOR": f"django_redis.compressors.{kind}.{name}"} for kind, name in COMPRESSORS.items()}
    for kind, options in compressors.items():
        add(options, value={"compress": kind})
        add(options, select="big_count", shape="cell", value={"compress": kind, "column": "big_count"})
    names = db("SELECT attname FROM pg_attribute WHERE attrelid = 'wide'::regclass AND attnum > 0")
    no_bytes = "SELECT " + ", ".join(name for (name,) in names if name != "raw_bytes") + " FROM wide"
    add(JSON, no_bytes, value={"format": "json"})
    add(JSON, EDGES, [1], value={"format": "json"})
    add({**JSON, **compressors["zlib"]}, no_bytes, value={"format": "json", "compress": "zlib"})
    add(MSGPACK, "SELECT id, is_new, big_count, light_weight, title, raw_bytes, size_grid, details FROM wide",
        value={"format": "msgpack"})
    checks.run(cache="django")


def test_the_recipes_work(checks, preheat, db):
    db("CREATE TABLE products AS SELECT id, title AS name, unit_price, updated_at FROM wide")
    for heading, framework in (("Django", "django"), ("Flask-Caching", "flask")):
        preheat("run", preheat.write("plan.yaml", recipe(heading)))
        checks.ask(LIBRARIES[framework], "product:1", "SELECT * FROM products WHERE id = 1")
    checks.compare()


@pytest.mark.parametrize("format_name, cell, reason", [
    ("pickle", "'10000-01-01'::date", "Python's dates cannot hold the year 10000"),
    ("pickle", "'2000000000 days'::interval", "Python's timedelta cannot hold"),
    ("pickle", "repeat('9', 5000)::json", "Python reads no integer of more than 4300 digits"),
    ("json", "'a'::bytea", "Django's JSON cannot hold bytes"),
    ("msgpack", "now()", "django-redis cannot keep a time with a zone in MessagePack"),
])
def test_a_cell_that_python_cannot_hold_is_a_bad_row(preheat, redis, format_name, cell, reason):
    before = "true" if format_name == "msgpack" else "current_date"
    tier = {"name": "t", "key": "t:{id}", "query": f"SELECT 1 AS id, {before} AS fine, {cell} AS odd",
            "value": {"format": format_name}}
    outcome = preheat("run", preheat.plan(tier, cache="django"), expect=None, text=True)
    assert outcome.code != 0 and f"column odd: {reason}" in outcome.stdout + outcome.stderr
    assert redis("EXISTS", ":1:t:1") == 0


@pytest.mark.parametrize("cache, value, reason", [
    ("django", {"class": "Product"}, "must be a module and a class in it"),
    ("none", {"format": "pickle", "class": "shop.Product\n)R"}, "must be a module and a class in it"),
    ("none", {"format": "json", "types": "psycopg"}, "format json cannot hold the types of psycopg"),
    ("django", {"format": "hash"}, "django cannot read format hash"),
    ("flask", {"compress": "zlib"}, "flask cannot read compress: zlib"),
    ({"framework": "flask", "version": 2}, {}, "flask has no version"),
])
def test_what_the_library_could_not_read_is_refused(offline, cache, value, reason):
    tier = {"name": "t", "key": "t:{id}", "query": "SELECT 1 AS id", "value": value}
    assert reason in offline("check", offline.plan(tier, cache=cache), expect=2, text=True).stderr
