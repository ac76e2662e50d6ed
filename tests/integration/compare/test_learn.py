"""learn: the test fills the cache as an application would, and the learned plan must fill it in the same way."""

import json
import pickle
import xml.etree.ElementTree as ElementTree

import pytest
import yaml

SHOP = """
CREATE TABLE products (id bigint PRIMARY KEY, slug text UNIQUE NOT NULL, unit_price numeric(8,2), in_stock int, cost int);
INSERT INTO products SELECT g, 'thing-' || translate(g::text, '0123456789', 'abcdefghij'), g * 1.5, nullif(g % 7, 0), g * 31
    FROM generate_series(1, 60) g;
CREATE TABLE old_products (LIKE products INCLUDING ALL);
INSERT INTO old_products SELECT id, slug || '-old', 1, 1, 1 FROM products;
CREATE TABLE reviews (id int PRIMARY KEY, product_id bigint REFERENCES products, stars int, body text);
INSERT INTO reviews SELECT g, g % 30 + 1, (g * g / 7) % 5, md5(g::text) FROM generate_series(1, 180) g;
CREATE SCHEMA billing;
CREATE TABLE billing.carts (tenant text, number int, total int, PRIMARY KEY (tenant, number));
INSERT INTO billing.carts SELECT t, g, g * ascii(t) FROM unnest('{acme,globex}'::text[]) t, generate_series(1, 20) g;
"""
READERS = {b"string": ["GET"], b"hash": ["HGETALL"], b"list": ["LRANGE", 0, -1], b"set": ["SMEMBERS"],
           b"zset": ["ZRANGE", 0, -1, "WITHSCORES"]}


@pytest.fixture
def shop(db):
    db(SHOP)
    return db


def cache(redis, values, dumps=json.dumps, ttl=600):
    for key, value in values.items():
        redis.client.set(key, dumps(value), ex=ttl)


def products(db, key="product:%d", **more):
    return {key % i: {"id": i, "slug": slug, "inStock": stock, **{name: make(i) for name, make in more.items()}}
            for i, slug, stock in db("SELECT id, slug, in_stock FROM products")}


def reviews(db, clause):
    return {f"reviews:{product}": [{"stars": stars, "body": body} for stars, body in
                                   db(f"SELECT stars, body FROM reviews WHERE product_id = {product} {clause}")]
            for product in range(1, 31)}


def warm_anew(preheat, redis, learned):
    redis("FLUSHALL")
    preheat("run", preheat.write("learned.yaml", learned["yaml"]))


def contents(redis, loads=json.loads):
    return {key.decode(): loads(redis.client.get(key)) for key in redis.keys()}


def test_it_learns_every_table_and_leaves_the_rest(preheat, redis, shop):
    wanted = {**products(shop), **reviews(shop, "ORDER BY stars DESC, id"),
              **{f"cart:{tenant}:{number}": {"total": total} for tenant, number, total in shop("TABLE billing.carts")},
              **{f"page/{slug}": {"id": i, "cost": cost} for i, slug, cost in shop("SELECT id, slug, cost FROM products")}}
    cache(redis, {key: value for i, (key, value) in enumerate(wanted.items()) if i % 4})
    cache(redis, {f"session:{i * 7919:x}a1b2c3": {"user": i, "token": "hunter2"} for i in range(40)})
    cache(redis, {f"lock:product:{i}": 1 for i in range(1, 9)})
    cache(redis, {f"product:{i}": None for i in range(900, 910)}, ttl=30)
    redis("XADD", "jobs", "*", "a", "b")
    redis("CONFIG", "RESETSTAT")

    learned = preheat("learn")
    assert not {"cmdstat_set", "cmdstat_setex", "cmdstat_del", "cmdstat_keys"} & set(redis.client.info("commandstats"))
    assert {tier["key"]: tier["table"] for tier in learned["tiers"]} == {
        "product:{id}": "products", "reviews:{product_id}": "reviews", "cart:{tenant}:{number}": "billing.carts",
        "page/{slug}": "products"}
    assert {other["pattern"] for other in learned["left_out"]} == {"session:*", "lock:product:*", "jobs"}
    assert "hunter2" not in learned.stdout + learned.stderr and "://" not in learned["yaml"]
    assert "# missing: {value: null}" in learned["yaml"]
    widened = preheat("learn", "--all-rows")
    warm_anew(preheat, redis, learned)
    assert contents(redis) == {key: value for i, (key, value) in enumerate(wanted.items()) if i % 4}
    assert 500 < min(redis.each("TTL", redis.keys())) <= max(redis.each("TTL", redis.keys())) <= 600
    warm_anew(preheat, redis, widened)
    assert contents(redis) == wanted


def test_it_learns_a_framework_although_rows_have_changed(preheat, redis, shop):
    def rows():
        return {f"shop:2:product:{i}": {"id": i, "unitPrice": price} for i, price in shop("SELECT id, unit_price FROM products")}

    cache(redis, rows(), pickle.dumps)
    shop("UPDATE products SET unit_price = 9.99 WHERE id % 5 = 0")
    text = preheat("learn", "--match", "*product:*", "--quiet", text=True).stdout
    (tier,) = yaml.safe_load(text)["tiers"]
    assert (tier["key"], tier["cache"]["framework"]) == ("product:{id}", "django")
    warm_anew(preheat, redis, {"yaml": text})
    assert contents(redis, pickle.loads) == rows()


def test_it_learns_collections(preheat, redis, shop):
    for i, slug, cost in shop("SELECT id, slug, cost FROM products"):
        redis("HSET", f"product:{i}", "slug", slug, "cost", cost)
    for i, product, stars, body in shop("SELECT * FROM reviews ORDER BY id DESC"):
        redis("RPUSH", f"product:{product}:reviews", i)
        redis("SADD", f"review_bodies_{product}", body)
        redis("ZADD", f"best-reviews:{product}", stars, i)

    def dump():
        readers = {key: READERS[redis.client.type(key)] for key in redis.keys()}
        values = {key: redis(command, key, *rest) for key, (command, *rest) in readers.items()}
        return {key: sorted(value) if key.startswith(b"review_") else value for key, value in values.items()}

    wanted = dump()
    warm_anew(preheat, redis, preheat("learn"))
    assert dump() == wanted


def test_it_learns_from_few_keys_of_any_shape(preheat, redis, db):
    db("""CREATE TABLE users AS SELECT md5(g::text)::uuid AS id, (ARRAY['acme', 'globex'])[g % 2 + 1] AS tenant,
              'u' || g || '@example.com' AS email, ARRAY[g, 1] AS tags FROM generate_series(1, 12) g;
          ALTER TABLE users ADD PRIMARY KEY (id), ADD UNIQUE (email);
          CREATE TABLE countries AS SELECT chr(90 - g) || 'X' AS code, g % 3 AS zone FROM generate_series(1, 9) g;
          CREATE TABLE order_lines AS SELECT o AS order_id, l AS line, o * l + 5 AS quantity
              FROM generate_series(1, 5) o, generate_series(1, 4) l;
          ALTER TABLE order_lines ADD PRIMARY KEY (order_id, line)""")
    users = db("SELECT id::text, tenant, email, tags FROM users")
    by_id = {f"user:{tenant}:{i}": {"tags": tags} for i, tenant, _, tags in users if tenant == "acme"}
    rest = {**{f"login.{email}": i for i, _, email, _ in users},
            **{f"order_{order}_line_{line}": {"quantity": quantity} for order, line, quantity in db("TABLE order_lines")},
            "countries": [{"code": code, "zone": zone} for code, zone in db("TABLE countries ORDER BY code")]}
    cache(redis, by_id)
    cache(redis, {key: value for key, value in rest.items() if not key.startswith("login")})
    learned = preheat("learn", "--all-rows")
    assert "user:{tenant}:{id}" in [tier["key"] for tier in learned["tiers"]]
    warm_anew(preheat, redis, learned)
    assert contents(redis) == {key: value for key, value in {**by_id, **rest}.items() if not key.startswith("login")}

    redis("FLUSHALL")
    cache(redis, rest)
    assert [tier["key"] for tier in preheat("learn", "--match", "login*", "--table", "users")["tiers"]] == ["login.{email}"]


def test_a_computed_field_is_named(preheat, redis, shop, tmp_path):
    cache(redis, products(shop, shippingDays=lambda i: i * i % 11 + 100))
    learned = preheat("learn", "--junit", "junit.xml", "--metrics", "metrics.txt", expect=3)
    assert learned["tiers"][0]["unexplained"] == ["shippingDays"] and '"shippingDays"' in learned["error"]
    assert 'UNEXPLAINED: no column of products gives the field "shippingDays"' in learned["yaml"]
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//testcase[@name='tier products']/failure") is not None
    assert 'preheat_scanned_keys{command="learn",plan=""} 60' in (tmp_path / "metrics.txt").read_text()
    assert yaml.safe_load(learned["yaml"]) == {"tiers": None}
    preheat("check", preheat.write("learned.yaml", learned["yaml"].replace("\n#  ", "\n ")))


@pytest.mark.parametrize("clause, doubt", [("ORDER BY id LIMIT 3", "condition or limit"), ("ORDER BY md5(body)", "ORDER BY")])
def test_lists_that_the_plan_would_not_reproduce_are_unproved(preheat, redis, shop, clause, doubt):
    cache(redis, reviews(shop, clause))
    assert doubt in preheat("learn", expect=3)["error"]


def test_a_large_table_is_read_only_through_an_index(preheat, redis, db):
    db("CREATE TABLE events AS SELECT g AS id, g * 3 AS size FROM generate_series(1, 100000) g; ANALYZE events")
    cache(redis, {f"event:{i}": {"id": i, "size": i * 3} for i in range(1, 100000, 5000)})
    assert "no index" in preheat("learn", expect=3)["error"]
    db("CREATE INDEX ON events (id)")
    assert preheat("learn")["tiers"][0]["finding"] == "same"


def test_odd_names_stay_text(preheat, redis, db):
    db('''CREATE TABLE source AS SELECT g AS id, md5(g::text) AS name FROM generate_series(1, 20) g;
          CREATE VIEW "it's: ""odd"" #${X}" AS SELECT id AS "{id}", name AS "a\nb\u2028: ${Y}", -id AS "order" FROM source;
          ALTER TABLE source RENAME name TO hidden''')
    wanted = {f"#it's ${{odd}}:{i}": {"{id}": i, "a\nb\u2028: ${Y}": name, "order": -i} for i, name in db("TABLE source")}
    cache(redis, wanted)
    warm_anew(preheat, redis, preheat("learn"))
    assert contents(redis) == wanted


def test_a_table_with_no_keys_gets_an_unproved_draft(preheat, redis, shop):
    draft = preheat("learn", "--table", "carts", "--match", "c/*/*", expect=3)
    assert "unproved" in draft["error"] and "# UNPROVED" in draft["yaml"]
    warm_anew(preheat, redis, draft)
    assert contents(redis)["c/acme/2"] == {"tenant": "acme", "number": 2, "total": 194}
    assert preheat("learn", "--table", "reviews", expect=3, env={"PREHEAT_REDIS_URL": ""})["tiers"][0]["key"] == "reviews:{id}"
    assert preheat("learn", "--table", "product", expect=2)["hint"] == "did you mean products?"
    assert preheat("learn", "--match", "nothing:*", expect=3)["yaml"] is None


def test_with_no_key_the_hint_fits_the_call(preheat, redis, shop):
    assert "database number" in preheat("learn", expect=3)["hint"]
    assert "whole keys" in preheat("learn", "--match", "product:*", expect=3)["hint"]


@pytest.mark.parametrize("key, value", [
    (":1:product:%d", b"\x80\x04cdjango.db.models.base\nmodel_unpickle\n\x8c\x04shop\x8c\x07Product\x86\x85R}"
                      b"(\x8c\x06_statecdjango.db.models.base\nModelState\n)\x81\x8c\x02idK%cub."),
    ("product:%d", b"\x04\x08[\x06o:\x0cProduct\x07:\x10@new_recordF:\x10@attributesi%c")], ids=["django", "rails"])
def test_model_instances_get_the_advice_to_use_a_command(preheat, redis, shop, key, value):
    cache(redis, {key % i: value % i for i in range(6, 16)}, dumps=bytes)
    for options in ([], ["--table", "products"]):
        report = preheat("learn", *options, expect=3)
        assert "value.command" in report["hint"] and "value.command" in report["left_out"][0]["reason"]
    guess = {"name": "products", "key": key.replace("%d", "{id}"), "query": "SELECT id FROM products", "ttl": {"base": "1h"}}
    assert "value.command" in preheat("preview", preheat.plan(guess), expect=3)["tiers"][0]["compare"]["hint"]


def test_a_few_huge_members_are_not_read(preheat, redis, shop):
    redis.client.rpush("blob:1", *["x"] * 20, b"x" * (2 << 20))
    assert "too large" in preheat("learn", expect=3)["error"] and redis.calls("lrange") == 0


def test_huge_members_behind_many_small_ones_are_not_read(preheat, redis, shop):
    """MEMORY USAGE weighs the first members of a sorted set, unless it is told to weigh all."""
    redis.client.zadd("rank:1", {**{f"m{i}": i for i in range(900)}, b"x" * (4 << 20): 1000})
    assert "too large" in preheat("learn", expect=3)["error"] and redis.calls("zrange") == 0
