"""Rails' own cache store reads what preheat wrote, and Active Record says what it should be."""

from pathlib import Path

import pytest

from support.recipes import recipe

EDGES = r"""
CREATE TABLE products AS SELECT row_number() OVER () AS id, * FROM unnest(
    '{0, 122, 123, -123, -124, 255, 256, -256, -257, 65536, 1073741823, 1073741824, -1073741824, -1073741825,
      4294967296}'::bigint[],
    '{0, 0.000, 1200, -0.001, NaN, Infinity, -Infinity, 1e200, 1e-200}'::numeric[],
    '{0, -0, NaN, Infinity, -Infinity, 5e-324, 1.7976931348623157e308}'::float8[],
    '{0001-01-01, 1500-02-28, 1500-03-01, 1582-10-04, 1582-10-15, 99999-12-31, infinity, -infinity}'::date[],
    '{0001-01-01, 1899-12-31 23:59:59.999999, 1900-01-01, 67435-12-31, 67436-01-01, infinity}'::timestamptz[],
    '{0, 14 mons, -14 mons 3 days -04:05:06.7, 00:00:59, 100:00:00, 00:00:00.000001}'::interval[],
    ARRAY['18446744073709551616', '[-1e40, 1.0, 0.1234567890123456789012345678901234567890]', '"x"', 'null']::jsonb[]
) AS edges (whole, exact, approximate, day, moment, span, "größe");
ALTER TABLE products ADD PRIMARY KEY (id);
"""


@pytest.fixture(scope="module")
def interpreter(start_interpreter):
    return start_interpreter("ruby", Path(__file__).with_name("rails_reader.rb"))


@pytest.fixture
def ruby(interpreter, db, redis):
    interpreter(f"connect({db.url!r}, {redis.url!r})")
    return interpreter


def products(**fields):
    return {"name": "products", "key": "product:{id}", "query": "SELECT * FROM products", **fields}


def assert_rows_read(ruby, ids, expected="attributes", store="cache"):
    for row in ids:
        assert ruby(f"{store}.read('product:{row}')") == ruby(f"Product.find({row}).{expected}")


def test_the_recipe_gives_active_records_attributes(preheat, wide, ruby):
    preheat("run", preheat.write("plan.yaml", recipe("Rails")))
    assert_rows_read(ruby, [1, 2, 3], store="cache(namespace: 'shop')")
    assert ruby("cache(namespace: 'shop').fetch('product:1', version: 9) { {} }['id']") == ruby("1")
    preheat("verify", "plan.yaml")


def test_values_at_the_edges_of_rubys_encodings(preheat, db, ruby):
    db(EDGES)
    preheat("run", preheat.plan(products(value={"names": "symbols"}), cache="rails"))
    assert_rows_read(ruby, range(1, 16), "attributes.symbolize_keys")


@pytest.mark.parametrize("value, expected", [
    ({"compress": "zlib"}, "attributes"),
    ({"class": "ActiveSupport::HashWithIndifferentAccess", "columns": ["id", "title"]},
     "attributes.slice('id', 'title').with_indifferent_access"),
    ({"column": "big_count"}, "big_count"),
])
def test_shapes_of_the_value(preheat, wide, ruby, redis, value, expected):
    preheat("run", preheat.plan(products(value=value), cache="rails"))
    assert_rows_read(ruby, [1, 2, 3], expected)
    assert redis.client.strlen("product:1") < 5000


def test_a_class_gets_the_columns_as_instance_variables(preheat, wide, ruby):
    preheat("run", preheat.plan(products(value={"class": "Shop::Card"}), cache="rails"))
    assert ruby("cache.read('product:1').then { [_1.class, _1.id, _1.title] }") == ruby(
        "[Shop::Card, 1, Product.find(1).title]")


def test_marshal_without_the_framework(preheat, wide, ruby):
    preheat("run", preheat.plan(products(value={"format": "marshal"})))
    assert ruby("Marshal.load(cache.redis.get('product:1'))") == ruby("Product.find(1).attributes")


def test_many_rows_are_an_array(preheat, db, ruby):
    """With more than 64 names, some symbols are links and some are spelled out again."""
    columns = ", ".join(f"now() AS c{number}" for number in range(70))
    db(f"CREATE TABLE products AS SELECT id, 1 AS shop, {columns}, 1.5 AS price FROM generate_series(1, 3) id")
    listed = products(key="shop:{shop}", query="SELECT * FROM products WHERE shop = ANY($1) ORDER BY shop, id",
                      hot_keys=preheat.ids([1, 2]), value={"rows": "many", "names": "symbols"})
    preheat("run", preheat.plan(listed, cache="rails"))
    assert ruby("[cache.read('shop:1'), cache.read('shop:2')]") == ruby(
        "[Product.order(:id).map { _1.attributes.symbolize_keys }, []]")


def test_a_null_marker_is_a_hit(preheat, wide, ruby):
    listed = products(query="SELECT * FROM products WHERE id = ANY($1)", hot_keys=preheat.ids([1, 9]),
                      missing={"value": None, "ttl": "1m"})
    preheat("run", preheat.plan(listed, cache="rails"))
    assert ruby("[9, 10].map { |id| cache.fetch(\"product:#{id}\") { :miss } }") == ruby("[nil, :miss]")


def test_a_day_that_ruby_lacks_is_a_bad_row(preheat, redis):
    query = "SELECT 1 AS id, date '1582-10-10' AS born_on"
    outcome = preheat("run", preheat.plan(products(query=query), cache="rails"), expect=None)
    assert outcome.code != 0
    assert "column born_on: Ruby's calendar has no days" in outcome.stdout + outcome.stderr
    assert not redis.client.exists("product:1")


@pytest.mark.parametrize("cache, longest", [("rails", 250), ({"framework": "rails", "version": "8.0"}, 1024)])
def test_a_key_that_rails_would_shorten_is_a_bad_row(preheat, redis, ruby, cache, longest):
    fitting = longest - len("product:")
    preheat("run", preheat.plan(products(query=f"SELECT repeat('x', {fitting}) AS id"), cache=cache))
    outcome = preheat("run", preheat.plan(products(query=f"SELECT repeat('x', {fitting + 1}) AS id"), cache=cache),
                      expect=None)
    assert outcome.code != 0
    assert f"rails shortens keys of more than {longest:,} bytes" in outcome.stdout + outcome.stderr
    assert [len(key) for key in redis.client.keys("product:*")] == [longest]
    assert ruby(f"cache.read('product:' + 'x' * {fitting})") == ruby(f"{{'id' => 'x' * {fitting}}}")


def test_respread_does_not_lengthen_entries_that_rails_expires_itself(preheat, redis, ruby):
    ruby("(1..20).each { |i| cache.write(\"product:#{i}\", {id: i}, expires_in: 3600) }.size")
    assert "own expiry" in preheat("respread", "--match", "product:*", "--spread", "up", "--yes", expect=3)["error"]
    assert preheat("respread", "--match", "product:*", "--yes")["shortened"] == 20


@pytest.mark.parametrize("cache, value, words", [
    ({"framework": "rails", "version": 2}, {}, "rails takes no version"),
    ("rails", {"compress": "gzip"}, "rails cannot read compress: gzip"),
    ("rails", {"class": "shop.Product"}, "must name a Ruby class"),
    ("rails", {"class": "Hash"}, "leave it out for a plain Hash"),
    ("rails", {"class": "Product", "names": "symbols"}, "only a plain Hash has symbols"),
])
def test_settings_that_cannot_work_are_refused(offline, cache, value, words):
    outcome = offline("check", offline.plan(products(value=value), cache=cache), expect=2, text=True)
    assert words in outcome.stdout + outcome.stderr
