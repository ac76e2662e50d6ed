"""Laravel and Symfony read what preheat wrote, and get what PDO gives for the same rows."""

import json
import subprocess
import time
import zlib
from pathlib import Path

import pytest
from psycopg2.extensions import parse_dsn
from redis import Redis

from support.recipes import blocks, recipe
from support.wide_rows import WIDE_ROWS

LARAVEL = {"framework": "laravel", "version": 8}
SYMFONY = {"framework": "symfony", "prefix": "shop"}
COLUMNS = ("is_new", "big_count", "unit_price", "light_weight", "title", "raw_bytes", "born_on")
NESTED = '{"7": 1, "07": [2.5, 1e30, null], "-3": {}, "": true, "9223372036854775808": "x"}'


@pytest.fixture
def assert_reads(db, redis):
    """Takes triples of a cache, a key and PHP code for the expected value."""
    def read(checks):
        job = {"port": redis.port, "dsn": "pgsql:" + ";".join(map("=".join, parse_dsn(db.url).items())),
               "checks": [dict(zip(("cache", "key", "expected"), check)) for check in checks]}
        done = subprocess.run(["php", "-d", "zend.assertions=1", Path(__file__).with_name("php_reader.php")],
                              input=json.dumps(job), capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
        assert json.loads(done.stdout) == [True] * len(checks)
    return read


def wide(name, columns="*", **fields):
    return {"name": name, "key": name + ".{id}", "query": f"SELECT {columns} FROM wide", **fields}


def row(number, columns="*"):
    return f"rows('SELECT {columns} FROM wide WHERE id = {number}')[0]"


def absent(name, marker):
    return wide(name, query="SELECT * FROM wide WHERE id = ANY($1)", hot_keys=[1, 404], missing={"value": marker},
                max_missing="100%")


@pytest.mark.parametrize("cache, database", [(LARAVEL, 1), (SYMFONY, 0)], ids=["laravel", "symfony"])
def test_the_library_reads_what_pdo_gives(preheat, db, redis, assert_reads, cache, database):
    db(WIDE_ROWS)
    plan = preheat.plan(
        wide("array"), wide("object", value={"class": "stdClass"}),
        wide("product", "id, unit_price, is_new", value={"class": "App\\Product", "names": "camelCase"}),
        wide("digits", 'id, 1 AS "7", 2 AS "07"'),
        wide("nested", f"id, '{NESTED}'::json AS cell", value={"types": "postgres", "column": "cell"}),
        wide("many", query="SELECT 1 AS id, title FROM wide ORDER BY wide.id", value={"rows": "many"}),
        absent("text", "none"), *(wide(column, value={"column": column}) for column in COLUMNS), cache=cache)
    assert preheat("run", plan, "--redis", f"{redis.url}/{database}")["warnings"] == []
    name = cache["framework"]
    checks = [(name, "digits.1", "['id' => 1, 7 => 1, '07' => 2]"), (name, "text.404", "'none'"),
              (name, "nested.1", f"json_decode('{NESTED}', true)"),
              (name, "many.1", "rows('SELECT 1 AS id, title FROM wide ORDER BY wide.id')")]
    for number in (1, 2, 3):
        checks += [(name, f"array.{number}", row(number)), (name, f"object.{number}", "(object) " + row(number)),
                   (name, f"product.{number}", f"new Product(...array_values({row(number, 'id, unit_price, is_new')}))")]
        cell = "after_laravel({}) ?? 'a miss'" if name == "laravel" else "{}"
        checks += [(name, f"{column}.{number}", cell.format(f"{row(number)}['{column}']")) for column in COLUMNS]
    if name == "laravel":
        checks.append(("increment", "big_count.2", "PHP_INT_MIN + 1"))
    assert_reads(checks)


def test_symfony_reads_a_null_marker_and_deflated_values(preheat, db, redis, assert_reads):
    db(WIDE_ROWS)
    preheat("run", preheat.plan(absent("null", None), {**absent("small", None), "value": {"compress": "zlib"}},
                                cache=SYMFONY))
    assert zlib.decompress(redis("GET", "shop:small.1"), -zlib.MAX_WBITS).startswith(b"a:22:{")
    assert_reads([("symfony", "null.404", "null"), ("deflated", "small.1", row(1)), ("deflated", "small.404", "null")])


def test_the_recipes_work(preheat, db, redis, assert_reads):
    db("CREATE TABLE products AS SELECT 7::bigint AS id, 'Tea' AS name, 4.50 AS price")
    preheat("run", preheat.write("laravel.yaml", recipe("Laravel")), "--redis", f"{redis.url}/1")
    preheat("run", preheat.write("symfony.yaml", recipe("Symfony")))
    product = "rows('SELECT * FROM products')[0]"
    assert_reads([("laravel", "product:7", product), ("symfony", "product.7", product)])
    # A new Laravel 13 application unserializes no object, not even a stdClass.
    assert Redis(port=redis.port, db=1).get("laravel_database_laravel_cache:product:7").startswith(b"a:")


@pytest.mark.parametrize("is_learned", [False, True])
def test_cache_flexible_finds_the_value_and_its_time(preheat, db, redis, assert_reads, is_learned):
    db("CREATE TABLE products AS SELECT g::bigint AS id, 'Tea ' || g AS name, 4.50 AS price FROM generate_series(1, 9) g")
    url, cache = f"{redis.url}/1", Redis(port=redis.port, db=1)
    preheat("run", preheat.write("plan.yaml", blocks("yaml", "Laravel", "frameworks.md")[1]), "--redis", url)
    assert "Cache::flexible" in preheat("run", preheat.write("half.yaml", recipe("Laravel")), "--redis", url, expect=3)["error"]
    if is_learned:
        learned = preheat("learn", "--redis", url)["yaml"]
        redis("FLUSHALL")
        preheat("run", preheat.write("learned.yaml", learned), "--redis", url)
    created = int(cache.get("laravel_database_laravel_cache:illuminate:cache:flexible:created:product:7"))
    assert abs(created - time.time()) < 60
    assert_reads([("laravel", "product:7", "rows('SELECT * FROM products WHERE id = 7')[0]"),
                  ("laravel", "illuminate:cache:flexible:created:product:7", f"'{created}'")])
