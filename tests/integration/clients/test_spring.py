"""Spring's deserializer and Jackson read what preheat wrote, and JdbcTemplate says what it should be."""

import base64
import json
from pathlib import Path

import pytest
from psycopg2.extensions import parse_dsn

from support.recipes import recipe

JARS = ["postgresql", "commons-logging", *(f"jackson-{part}" for part in ("core", "databind", "annotations")),
        *(f"spring3-{part}" for part in ("core", "beans", "context", "jdbc", "transaction"))]
SPRING = {"framework": "spring", "prefix": "products"}
EDGES = r"""
CREATE TABLE products AS SELECT row_number() OVER () AS id, * FROM unnest(
    '{0, 0.000, 1200, -0.001, 255, 256, 18446744073709551615, -18446744073709551616, 1e200, 1e-200}'::numeric[],
    '{0, -0, 1, 5e-324, 1.7976931348623157e308}'::float8[],
    '{7.038531e-26, 1, 3.4028235e38}'::real[],
    '{0001-01-01, 1500-02-28, 1500-03-01, 1582-10-04, 1582-10-15, 9999-12-31}'::date[],
    '{0001-01-01, 1582-10-04 23:59:59, 1899-12-31 23:59:59.999999, 9999-12-31 23:59:59.999999}'::timestamptz[],
    '{23:59:59.999999, 00:00:00.0005}'::time[],
    ARRAY[repeat('x', 65535), repeat('x', 65536), repeat('x', 65530) || '🎉', 'abcdefgh🎉🎉é']
) AS edges (exact, approximate, narrow, day, moment, clock, "größe🎉");
ALTER TABLE products ADD PRIMARY KEY (id), ADD shorts smallint[] DEFAULT '{-1, 2}', ADD longs bigint[] DEFAULT '{1}',
    ADD ids uuid[] DEFAULT '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', ADD days date[] DEFAULT '{2026-03-01}';
"""
each_format = pytest.mark.parametrize("form", ["java", "json"])


@pytest.fixture(scope="module")
def jvm(start_interpreter):
    ask = start_interpreter("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC", "-cp",
                            ":".join(f"/usr/share/java/{jar}.jar" for jar in JARS),
                            Path(__file__).with_name("SpringReader.java"))

    def call(*words):
        answer = ask(json.dumps(words))
        assert "error" not in answer, answer["error"]
        return answer["value"]
    return call


@pytest.fixture
def java(jvm, db):
    url = parse_dsn(db.url)
    jvm("connect", "jdbc:postgresql://{host}:{port}/{dbname}".format(**url), url["user"], url.get("password", ""))
    return jvm


@pytest.fixture
def get(java, redis):
    return lambda form, key: java("read", form, base64.b64encode(redis.client.get(f"products::{key}")).decode())


def shorten_longs_for_jackson(db):
    """Debian's Jackson 2.14.1 cannot read a long of 19 digits, even one that it wrote itself."""
    db("UPDATE products SET big_count = big_count / 10")


def products(**fields):
    return {"name": "products", "key": "product:{id}", "query": "SELECT * FROM products", "cache": SPRING, **fields}


def assert_rows_read(java, get, form, count):
    rows = java("rows", form, "SELECT * FROM products ORDER BY id")[1:]
    assert len(rows) == count
    for number, row in enumerate(rows, 1):
        assert get(form, f"product:{number}") == row


def test_the_recipe_gives_jdbc_templates_rows(preheat, wide, java, get):
    preheat("run", preheat.write("plan.yaml", recipe("Spring")))
    assert_rows_read(java, get, "java", 3)


def test_json_gives_what_jackson_would_have_cached(preheat, db, wide, java, get):
    shorten_longs_for_jackson(db)
    preheat("run", preheat.plan(products(value={"format": "json"})))
    assert_rows_read(java, get, "json", 3)


@each_format
def test_values_at_the_edges_of_their_types(preheat, db, java, get, form):
    db(EDGES)
    preheat("run", preheat.plan(products(value={"format": form})))
    assert_rows_read(java, get, form, 10)


@each_format
def test_columns_lists_and_markers(preheat, db, wide, java, get, form):
    shorten_longs_for_jackson(db)
    lookup = {"query": "SELECT * FROM products WHERE id = ANY($1)", "hot_keys": [1, 3, 9]}
    odd = "SELECT 1 AS id, 'NaN'::numeric AS exact, '-Infinity'::real AS narrow"
    many = "SELECT 1 AS shop, id, unit_price FROM products ORDER BY id"
    preheat("run", preheat.plan(
        products(value={"format": form, "column": "big_count"}, missing={"value": None}, **lookup),
        products(name="odd", key="odd:{id}", query=odd, value={"format": form}),
        products(name="many", key="shop:{shop}", query=many, value={"format": form, "rows": "many"})))
    assert [get(form, f"product:{row}") for row in (1, 3, 9)] == [["java.lang.Long", str(2**63 // 10)], None, None]
    assert get(form, "odd:1") == java("rows", "java", odd)[1]
    assert get(form, "shop:1") == java("rows", form, many)


@each_format
def test_postgres_types_give_nested_maps(preheat, db, get, form):
    query = """SELECT 1 AS id, '{"a": [1, 4294967296, 18446744073709551616, 2.5, "\\u0000"]}'::json AS details"""
    preheat("run", preheat.plan(products(query=query, value={"format": form, "types": "postgres", "column": "details"})))
    assert get(form, "product:1") == ["Map", ["a", [
        "java.util.ArrayList", ["java.lang.Integer", "1"], ["java.lang.Long", str(2**32)],
        ["java.math.BigInteger", str(2**64)], ["java.lang.Double", "2.5"], ["java.lang.String", "\0"]]]]


def test_json_fills_an_object_of_a_class(preheat, wide, java, get):
    columns = ["id", "light_weight", "unit_price", "public_id", "raw_bytes", "updated_at", "tags", "old_prices"]
    value = {"format": "json", "class": "SpringReader$Product", "names": "camelCase", "columns": columns}
    preheat("run", preheat.plan(products(value=value)))
    for row in (1, 2, 3):
        assert get("json", f"product:{row}") == java("product", f"SELECT {', '.join(columns)} FROM products WHERE id = {row}")


@each_format
def test_a_cell_that_java_cannot_hold_is_a_named_bad_row(preheat, redis, form):
    query = "SELECT 1 AS id, gen_random_uuid() AS public_id, '{NaN}'::numeric[] AS prices"
    report = preheat("run", preheat.plan(products(query=query, value={"format": form})), expect=None)
    assert report.counts("written", "bad") == (0, 1)
    assert "column prices: " in report.stdout + report.stderr


@pytest.mark.parametrize("fields, words", [
    ({"cache": "spring"}, "spring needs the cache's name"),
    ({"cache": {**SPRING, "version": 2}}, "spring takes no cache.version"),
    ({"value": {"class": "com.shop.Product"}}, "format java takes no class"),
    ({"value": {"compress": "gzip"}}, "spring cannot read compress"),
    ({"cache": "none", "value": {"format": "json", "types": "jdbc"}}, "cannot hold the types of jdbc"),
])
def test_what_cannot_work_is_refused(offline, fields, words):
    report = offline("check", offline.plan(products(**fields)), expect=2)
    assert words in report.stdout
