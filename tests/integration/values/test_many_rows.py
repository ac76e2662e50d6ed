"""value.rows: many, where a key's rows become one list."""

import json
import pickle
import zlib

import pytest

LOOKUP = "SELECT * FROM lines WHERE cart = ANY($1) ORDER BY n DESC"


def carts(**fields):
    return {"name": "carts", "key": "cart:{cart}", "query": LOOKUP, "hot_keys": [1, 2, 3, 3],
            "value": {"rows": "many"}, **fields}


@pytest.fixture(autouse=True)
def lines(db):
    db("CREATE TABLE lines AS SELECT mod(g, 2) + 1 AS cart, g AS n, nullif('é\"' || g, 'é\"3') AS note, "
       "ARRAY[g] AS tags FROM generate_series(1, 7) g")


def expected(db, cart, what="lines"):
    return db.value(f"SELECT coalesce(json_agg({what} ORDER BY n DESC), '[]') FROM lines WHERE cart = %s", cart)


def test_every_command_agrees_on_lists_and_empty_lists(preheat, db, redis):
    plan = preheat.plan(carts(write={"recheck": True}))
    names = ("written", "missing", "duplicate", "markers")
    assert preheat("preview", plan).counts("planned", "missing", "duplicate", "redis_keys") == (4, 0, 1, 3)
    assert preheat("run", plan).counts(*names, "invalidated") == (3, 0, 1, 0, 0)
    for cart in (1, 2, 3):
        assert json.loads(redis.client.get(f"cart:{cart}")) == expected(db, cart)
        assert redis.client.ttl(f"cart:{cart}") > 3000
    preheat("verify", plan)

    redis.client.expire("cart:3", 100)
    assert preheat("refresh", plan).counts("written", "kept", "missing") == (1, 2, 0)
    assert redis.client.ttl("cart:3") > 3000
    redis.client.delete("cart:3")
    assert '"cart:3" is absent' in preheat("verify", plan, expect=3).stderr
    preheat("run", plan)
    preheat("purge", plan, "--yes")
    assert redis.client.keys("cart:*") == []


def test_a_query_tier_groups_scattered_rows(preheat, db, redis):
    query = {"name": "all", "key": "notes:{cart}", "query": "SELECT * FROM lines ORDER BY n DESC",
             "value": {"rows": "many", "column": "note", "compress": "zlib"}}
    nothing = {"name": "nothing", "key": "nothing", "query": "SELECT * FROM lines WHERE false",
               "value": {"rows": "many"}, "allow_empty": True}
    plan = preheat.plan(query, nothing, write={"recheck": True})
    assert preheat("run", plan).counts("written", "invalidated") == (3, 0)
    for cart in (1, 2):
        assert json.loads(zlib.decompress(redis.client.get(f"notes:{cart}"))) == expected(db, cart, "note")
    assert redis.client.get("nothing") == b"[]"
    preheat("verify", plan)


@pytest.mark.parametrize("fields, words", [({"hot_keys": [8, 9]}, "none of its entries has a row"),
                                           ({"hot_keys": [1, 8, 9], "max_missing": 1}, "over max_missing")])
def test_a_wrong_database_gets_no_empty_list(preheat, redis, fields, words):
    assert words in preheat("run", preheat.plan(carts(**fields)), expect=3)["error"]
    assert redis.client.exists("cart:8", "cart:9") == 0


def test_a_marker_and_a_later_tier_come_before_an_empty_list(preheat, redis):
    later = {"name": "later", "key": "cart:{cart}", "query": "SELECT 3 AS cart", "value": {"rows": "many"}}
    preheat("run", preheat.plan(carts(), later, carts(name="marked", hot_keys=[1, 4], missing={"value": "none"})))
    assert redis.client.mget("cart:3", "cart:4") == [b'[{"cart":3}]', b"none"]


def test_the_size_limit_is_for_the_whole_list(preheat, db, redis):
    db("INSERT INTO lines SELECT 4, g, repeat('x', 1000) FROM generate_series(1, 5000) g")
    outcome = preheat("run", preheat.plan(carts(hot_keys=[1, 2, 3, 4], write={"max_value_size": 150, "max_bad_rows": 2})))
    assert outcome.counts("written", "bad") == (2, 2)
    assert '"cart:2": the value has' in outcome.stderr and '"cart:4": the key\'s rows are far over' in outcome.stderr
    assert sorted(redis.client.keys("cart:*")) == [b"cart:1", b"cart:3"]


def test_a_cell_that_the_format_cannot_hold_is_named_with_its_row(preheat, redis):
    query = "SELECT cart, CASE n WHEN 4 THEN date 'infinity' END AS due FROM lines WHERE cart = ANY($1) ORDER BY n"
    plan = preheat.plan(carts(query=query, value={"rows": "many", "format": "pickle"}), write={"max_bad_rows": 1})
    assert '"cart:1": row 2: column due' in preheat("run", plan).stderr
    assert [pickle.loads(redis.client.get(key)) for key in ("cart:2", "cart:3")] == [[{"cart": 2, "due": None}] * 4, []]
