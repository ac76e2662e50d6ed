"""Which keys a tier writes, and how they are counted."""

import json

import pytest
from support.harness import LOOKUP, item_keys, make_items, tier


@pytest.mark.parametrize("count", [1, 9, 10, 11, 2500])
@pytest.mark.parametrize("kind", ["query", "list"])
def test_counts_are_exact_around_a_batch(preheat, db, redis, kind, count):
    make_items(db, count)
    fields = {"hot_keys": preheat.ids(range(count, 0, -1))} if kind == "list" else {}
    plan = preheat.plan(tier(**fields), write={"batch": 10})
    assert preheat("run", plan).counts("planned", "written", "redis_keys") == (count,) * 3
    assert redis.keys() == item_keys(range(1, count + 1))
    assert redis.calls("setex") == len(redis.keys()) == count
    assert preheat("verify", plan).counts("checked") == (count,)


@pytest.mark.parametrize("fields", [{}, {"hot_keys": []}, {"hot_keys": [5]}])
def test_an_empty_tier_blocks_unless_allowed(preheat, db, fields):
    make_items(db, 0)
    assert 'tier "items"' in preheat("run", preheat.plan(tier(**fields)), expect=3)["error"]
    assert preheat("run", preheat.plan(tier(**fields, allow_empty=True))).counts("written") == (0,)


@pytest.mark.parametrize("name, content", [
    ("k.txt", b"\xef\xbb\xbf# hot\r\n 3 \r\n\r\n001 # why\r\nitem:2\r\n"),
    ("k.txt", b'"3"\r+1\r2\xc2\xa0'),
    ("k.csv", b'\xef\xbb\xbfName,ID\r\n"a, ""b""\nc",3\r\n,1\r\n,\r\nx, 2 \r\n'),
    ("k.CSV", b"Hot products\n\nsep=;\nid;price\n3;1,5\n1;2\n2;3;\n"),
    ("k.csv", b"name,id\n#1 seller,3\n# gone,4\n#note\n#N/A,1\nx,2\n"),
    ("k.csv", b"id,name\n3,a\n#4,gone\n1,b\n2,c\n"),
    ("k.tsv", b"rank\tId\n1\t3\n\t1\n3\titem:2\n"),
])
def test_lists_as_people_save_them(preheat, db, redis, name, content):
    make_items(db, 5)
    report = preheat("run", preheat.plan(tier(hot_keys={"file": preheat.write(name, content)})))
    assert report.counts("planned", "written") == (3, 3)
    assert redis.keys() == item_keys([1, 2, 3])


UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


@pytest.mark.parametrize("kind, stored, entry, absent", [
    ("int", "7", "007", "8"), ("uuid", UUID, UUID.upper().replace("-", ""), UUID.replace("a", "b")),
    ("text", 'a"b\\, {c}', 'a"b\\, {c}', "NULL"), ("date", "2026-03-01", "2026-3-1", "2026-03-02"),
    ("numeric(5,2)", "1.50", "1.5", "2"), ("citext", "Bob", "BOB", "al"), ("char(4)", "ab  ", "ab", "b"),
    ("mood", "glad", "glad", "sad"), ("boolean", "t", "yes", "no"), ("text COLLATE loose", "Bob", "bob", "al"),
])
def test_entries_match_as_postgres_compares(preheat, db, redis, kind, stored, entry, absent):
    db("CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('glad', 'sad');"
       "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    db(f"CREATE TABLE items (id {kind}); INSERT INTO items VALUES (%s)", stored)
    report = preheat("run", preheat.plan(tier(hot_keys=[entry, absent, stored])))
    assert report.counts("written", "missing", "duplicate") == (1, 1, 1)
    assert redis.keys() == [f"item:{stored}".encode()]


@pytest.mark.parametrize("kind, good, bad", [("int", "1", "3000000000"), ("bigint", "1", "1.5"),
                                             ("uuid", UUID, "x"), ("date", "2026-01-01", "2026-02-30")])
def test_an_entry_of_the_wrong_type_is_named_and_nothing_is_written(preheat, db, redis, kind, good, bad):
    db(f"CREATE TABLE items (id {kind}); INSERT INTO items VALUES (%s)", good)
    plan = preheat.plan(tier(name="first"), tier(hot_keys=preheat.ids([good] * 1200 + [bad, good])))
    error = preheat("run", plan, expect=2)["error"]
    assert error.startswith("ids.txt:1201: ") and bad in error
    assert redis.keys() == []


def test_composite_keys_from_every_kind_of_list(preheat, db, redis):
    db("CREATE TABLE carts AS SELECT t AS tenant, g AS id FROM unnest('{a,b:c}'::text[]) t, generate_series(1, 3) g")
    cart = {"key": "cart:{{{tenant}}}:{id}",
            "query": "SELECT * FROM carts JOIN unnest($1::text[], $2::int[]) k(tenant, id) USING (tenant, id)"}
    preheat("run", preheat.plan(
        tier(name="inline", hot_keys=[{"id": "01", "tenant": "a"}, "cart:{b:c}:1"], **cart),
        tier(name="csv", hot_keys={"file": preheat.write("k.csv", "id,Tenant\n2,a\n")}, **cart),
        tier(name="sql", hot_keys={"query": "SELECT 3 AS id, 'b:c' AS tenant;"}, **cart)))
    assert redis.keys() == [b"cart:{a}:1", b"cart:{a}:2", b"cart:{b:c}:1", b"cart:{b:c}:3"]


def test_the_first_tier_wins_and_the_report_adds_up(preheat, db, redis):
    make_items(db, 10)
    doubled = "SELECT id, 1 AS name FROM items, generate_series(1, 2) n WHERE id = ANY($1) OR id = 9 ORDER BY n"
    report = preheat("run", preheat.plan(
        tier(name="hot", hot_keys=[1, 2, 2, 11, 11], query=doubled),
        tier(name="same", hot_keys=[1]),
        tier(name="rest", query="SELECT * FROM items UNION ALL SELECT 11, 'late'")))
    assert [(t["planned"], t["written"], t["missing"], t["duplicate"]) for t in report["tiers"]] == [
        (8, 2, 1, 5), (1, 0, 0, 1), (11, 9, 0, 2)]
    assert [json.loads(v)["name"] for v in redis.client.mget("item:1", "item:9", "item:11")] == [1, "item 9", "late"]


@pytest.mark.parametrize("limit, code", [(2, 0), (1, 3), ("50%", 0), ("49%", 3)])
def test_max_missing(preheat, db, redis, limit, code):
    make_items(db, 2)
    report = preheat("run", preheat.plan(tier(hot_keys=[1, 2, 3, 4], max_missing=limit)), expect=code)
    assert report.counts("written", "missing") == (2, 2) and len(redis.keys()) == 2


def test_bad_rows_are_named_and_an_empty_string_is_stored(preheat, db, redis):
    rows = tier(query="SELECT * FROM (VALUES (1, 'a'), (NULL, 'b'), (3, NULL), (4, ''), (5, 'too long')) v(id, v)",
                value={"format": "column", "column": "v"})
    report = preheat("run", preheat.plan(rows, write={"max_bad_rows": 3, "max_value_size": 4}))
    assert report.counts("written", "bad") == (2, 3) and redis("GET", "item:4") == b""
    for words in ("number 2: key column id is NULL", '"item:3": column v is NULL', '"item:5": the value has 8 bytes'):
        assert words in report.stderr
    assert "item:3" in preheat("run", preheat.plan(rows, write={"max_bad_rows": 1}), expect=1)["error"]


def test_a_constant_key_takes_one_row(preheat, db, redis):
    make_items(db, 3)
    assert "several rows" in preheat("run", preheat.plan(tier(), tier(name="c", key="home")), expect=2)["error"]
    assert redis.keys() == []
    preheat("run", preheat.plan(tier(key="home", query="SELECT count(*) AS n FROM items")))
    assert redis("GET", "home") == b'{"n":3}'


@pytest.mark.parametrize("fields, message", [
    ({"key": "item:{sku}"}, "the key uses {sku}, but the query has no such column\n  hint: its columns are id, name"),
    ({"value": {"columns": ["price"]}}, "the value uses price"),
    ({"query": "SELECT * FROM nowhere"}, 'relation "nowhere" does not exist'),
    ({"query": "SELECT id, id FROM items"}, "2 columns named id"),
    ({"query": "DELETE FROM items RETURNING id"}, "must be a SELECT that only reads"),
    ({"query": "WITH d AS (DELETE FROM items RETURNING id) SELECT * FROM d"}, "must be a SELECT that only reads"),
    ({"query": "SELECT id FROM items FOR UPDATE"}, "read-only transaction"),
    ({"query": "SELECT * FROM items WHERE id = $1", "hot_keys": [1]}, "write id = ANY($1)"),
])
def test_a_wrong_query_in_a_later_tier_writes_nothing(preheat, db, redis, fields, message):
    make_items(db, 3)
    report = preheat("run", preheat.plan(tier(name="good"), tier(**fields)), expect=2)
    assert message in report.stderr and report["error"].startswith("plan.yaml:")
    assert len(redis.keys()) == 0 and db.value("SELECT count(*) FROM items") == 3


def test_an_sql_error_names_its_line(preheat):
    plan = preheat.write("p.yaml", "ttl: {base: 1h}\ntiers:\n- name: a\n  key: k\n  query: |\n    SELECT 'é',\n      nope\n")
    assert preheat("run", plan, expect=2)["error"].startswith("p.yaml:7: ")


def test_params_stay_text_and_sql_is_not_expanded(preheat, redis):
    nasty = "x'); DROP TABLE t; -- \\ $1"
    query = "SELECT current_setting('preheat.campaign') || '${HOME};' AS v; -- done\n"
    plan = preheat.plan(tier(key="${PREFIX:-k}", query=query, value={"format": "column", "column": "v"}),
                        params={"campaign": "${CAMPAIGN}"})
    assert "CAMPAIGN is not set" in preheat("run", plan, expect=2)["error"]
    preheat("run", plan, env={"CAMPAIGN": nasty})
    assert redis("GET", "k") == nasty.encode() + b"${HOME};"


def test_tier_selects_and_paths_follow_the_plan(preheat, db, redis):
    make_items(db, 5)
    (preheat.directory / "sub").mkdir()
    preheat.ids([2], "sub/ids.txt")
    plan = preheat.plan(tier(name="all"), tier(name="b", query=LOOKUP, hot_keys={"file": "ids.txt"}), file="sub/sale.yaml")
    assert preheat("run", plan, "--tier", "b")["plan"] == "sale"
    assert redis.keys() == [b"item:2"]
