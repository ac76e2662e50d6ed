"""Which entries a hot-key file gives, and in which order."""

import collections
import gzip
import random
import subprocess

import pytest
import yaml
from support.harness import item_keys, make_items, tier
from support.recipes import recipe
from support.servers import Redis, postgres_program

PRODUCT = "product:{id}"


def from_manual(heading):
    return yaml.safe_load(recipe(heading, "hot-keys.md"))["hot_keys"]


def request(path, referrer="-"):
    return f'192.0.2.1 - - [10/Oct/2026:13:55:36 +0000] "GET {path} HTTP/1.1" 200 512 "{referrer}" "curl/8.0"\n'


def plan_of(preheat, content, file="k.txt", key="item:{id}", **fields):
    return preheat.plan(tier(key=key, hot_keys={"file": preheat.write(file, content), **fields}))


def first(preheat, plan):
    return preheat("check", plan)["plans"][0]["lists"][0]["first"]


def assert_heat(preheat, redis, hot_keys, ids):
    """Redis holds the hottest ids for each size of top, which proves their order."""
    for top in range(1, len(ids) + 1):
        redis("FLUSHALL")
        preheat("run", preheat.plan(tier(key=PRODUCT, hot_keys={**hot_keys, "top": top})))
        assert set(redis.keys()) == {f"product:{n}".encode() for n in ids[:top]}


def test_a_rotated_access_log(preheat, db, redis):
    make_items(db, 9)
    (preheat.directory / "logs").mkdir()
    preheat.write("logs/access.log", request("/products/1") + request("/products/2?ref=mail", "https://a.example/products/9") * 2
                  + request("/cart", "https://a.example/products/9") * 9 + request("/products/wp-login.php") * 9)
    preheat.write("logs/access.log.1", request("/products/3/reviews") * 2 + request("/products/%ff"))
    preheat.write("logs/access.log.2.gz", gzip.compress((request("/products/003") + request("/products/%33")).encode()))
    hot_keys = from_manual("An nginx or Apache log")
    for pattern in (hot_keys["pattern"], "/products/{id}"):
        assert_heat(preheat, redis, {**hot_keys, "pattern": pattern}, [3, 2, 1])
    report = preheat("run", preheat.plan(tier(key=PRODUCT, hot_keys=hot_keys)))
    assert report.counts("planned", "written") == (3, 3) and report["tiers"][0]["skipped_entries"] == 2
    assert "skipped 2 of 5 entries" in report["warnings"][0] and "logs/access.log:13: " in report["warnings"][0]


def test_the_output_of_uniq(preheat, db, redis):
    make_items(db, 9)
    hot_keys = from_manual("The output of `sort | uniq -c`")
    counted = subprocess.run("sort | uniq -c", shell=True, check=True, capture_output=True, input=b"1\n" * 9 + b"2\n" * 100 + b"3\n" * 10)
    preheat.write(hot_keys["file"], counted.stdout)
    assert_heat(preheat, redis, hot_keys, [2, 3, 1])


def test_the_output_of_redis_cli_hotkeys(preheat, db, redis, own):
    make_items(db, 9)
    old = own(Redis("--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0"))
    for key, reads in {"product:1": 2, "product:2": 100, "product:3": 20, "session:4": 200}.items():
        old("SET", key, "x")
        old("MGET", *[key] * reads)
    hot_keys = from_manual("The output of `redis-cli --hotkeys`")
    preheat.write(hot_keys["file"], subprocess.check_output(["redis-cli", "-p", str(old.port), "--hotkeys"]))
    assert_heat(preheat, redis, hot_keys, [2, 3, 1])


def test_a_table_from_psql(preheat, db, redis):
    make_items(db, 1000)
    hot_keys = from_manual("A table from psql")
    query = "SELECT * FROM (VALUES (1000, 9), (2, 12000), (30, 100)) AS v(id, views)"
    preheat.write(hot_keys["file"], subprocess.check_output([postgres_program("psql"), "-X", db.url, "-c", query]))
    assert_heat(preheat, redis, hot_keys, [2, 30, 1000])
    report = preheat("run", preheat.plan(tier(hot_keys=hot_keys)))
    assert (report["tiers"][0]["planned"], report["tiers"][0]["skipped_entries"]) == (3, 0)


@pytest.mark.parametrize("pattern, lines, entries", [
    ("/p/{id}", ["/p/a/x", "/p/b?x", "/p/c#x", "'/p/d'", "/p/ /p/e f", "/q/z"], list("abcde")),
    ("/p/{id}", ["/p/caf%C3%A9", "/p/a%2Fb", "/p/100%", "/p/a+b", "/p/%2541"], ["café", "a/b", "100%", "a+b", "%41"]),
    ("/p/{id}.html", ["/p/a.b.html", "/p/c.htm", "/p/d/e.html"], ["a.b"]),
    ("/p/{slug}/{id}", ["/p/x/1", "/p/x", "/p/y/2", "/p/z/2"], ["2", "1"]),
    ("?id={id}", ["/p?id=7&x=1"], ["7"]),
    ("{id}.jpg", ["GET /img/12.jpg"], ["12"]),
])
def test_where_a_placeholder_ends(offline, pattern, lines, entries):
    assert first(offline, plan_of(offline, "\n".join(lines) + "\n", pattern=pattern)) == entries


def test_counts_are_summed_and_ties_keep_their_order(offline):
    table = 'Item ID,Views\nz,5\nb,"12,345"\nc,999\na,5\nd,12 000\nc,11346.5\n,99999\n'
    assert first(offline, plan_of(offline, table, "k.csv", columns={"id": "Item ID"}, rank_by="Views")) == list("cbdza")
    assert first(offline, plan_of(offline, "a\nb\nc\nb\n", rank_by="frequency")) == list("bac")
    assert first(offline, plan_of(offline, "a\na\nb\nc\nc\nc\n", top=2)) == list("ab")
    pages = "Page,Views\n/p/a?x=1,2\n/p/b,3\n/,50\n/p/a,2\n"
    assert first(offline, plan_of(offline, pages, "k.csv", pattern="/p/{id}", rank_by="Views", **{"from": "Page"})) == list("ab")
    assert first(offline, plan_of(offline, pages, "k.csv", pattern="/p/{id}")) == list("ab")
    for count in ('"12,5"', "-1", "many", "0x10"):
        error = offline("check", plan_of(offline, f"id,Views\na,{count}\n", "k.csv", rank_by="Views"), expect=2)["error"]
        assert error.startswith("k.csv:2: ") and "not a count" in error


@pytest.mark.parametrize("file, content, line", [
    ("k.csv", "id,Views\nb,1\na,\nc\nd,0\nc,2\n,\n", 3),
    ("k.jsonl", '{"id":"b","Views":1}\n{"id":"a","Views":null}\n{"id":"c"}\n{"id":"d","Views":0}\n{"id":"c","Views":2}\n', 2),
])
def test_an_empty_count_is_zero_and_gets_a_warning(offline, file, content, line):
    plan = plan_of(offline, content, file, rank_by="Views")
    assert first(offline, plan) == list("cbad")
    warning, = offline("check", plan, text=True).stderr.splitlines()
    assert warning.endswith(f"{file}:{line}: Views is empty, so rank_by counts it as 0 (2 rows in all)")
    assert offline("check", plan_of(offline, "id,Views\na,0\n", "k.csv", rank_by="Views"), text=True).stderr == ""


def test_a_point_that_may_mark_thousands_is_refused(offline):
    german = plan_of(offline, "id;views\na;870\nb;12.345\n", "k.csv", rank_by="views")
    assert offline("check", german, expect=2)["error"].startswith('k.csv:3: views is "12.345", whose point')
    assert first(offline, plan_of(offline, "id;views\na;8\nb;12.345\nc;9.5\n", "k.csv", rank_by="views")) == list("bca")


def test_a_pattern_looks_at_each_value_of_a_json_array(offline):
    assert first(offline, plan_of(offline, '["/p/a", "/", "\\/p\\/b", "/p/b"]', "k.json", pattern="/p/{id}")) == list("ba")
    objects = plan_of(offline, '[{"path": "/p/a"}, {"path": "/p/b"}]', "k.json", pattern="/p/{id}")
    assert "hot_keys.from must name" in offline("check", objects, expect=2)["error"]
    values = plan_of(offline, '["a", "b"]', "k.json", rank_by="views")
    assert "rank_by names a column" in offline("check", values, expect=2)["error"]


def test_a_key_of_several_placeholders(offline):
    cart = {"key": "cart:{tenant}:{id}", "query": "SELECT $1, $2"}
    file = offline.write("k.log", "/c/1/of/a\n/c/2/of/b%2Fc\n/c/2/of/b%2fc\n")
    assert first(offline, offline.plan(tier(hot_keys={"file": file, "pattern": "/c/{id}/of/{tenant}"}, **cart))) == ["b/c,2", "a,1"]


def test_a_random_log_is_ranked_as_a_counter_ranks_it(preheat, db, redis):
    make_items(db, 3000)
    chance = random.Random(15)
    ids = [chance.randint(1, chance.randint(1, 3000)) for _ in range(20_000)]
    spellings = [str, lambda n: f"00{n}", lambda n: "".join(f"%3{digit}" for digit in str(n)), lambda n: f"{n}?x=/p/1"]
    log = "".join(request(f"/p/{chance.choice(spellings)(n)}") for n in ids)
    preheat("run", plan_of(preheat, log, pattern="/p/{id}", top=700))
    assert set(redis.keys()) == set(item_keys(n for n, _ in collections.Counter(ids).most_common(700)))


@pytest.mark.parametrize("fields", [{}, {"rank_by": "views"}, {"top": 2}])
def test_a_total_row_and_a_zero_fraction_do_no_harm(preheat, db, redis, fields):
    make_items(db, 1002)
    report = preheat("run", plan_of(preheat, "id,views\nGrand total,9\n1001.0,5\n1002,4\nTotal,9\n", "k.csv", **fields))
    assert redis.keys() == item_keys([1001, 1002]) and report["tiers"][0]["skipped_entries"] == 0
    assert '"1.000" is not a valid bigint' in preheat("run", plan_of(preheat, "1.000\n"), expect=2)["error"]


def test_a_text_id_stays_as_it_is(preheat, db, redis):
    db("CREATE TABLE items AS SELECT unnest('{1001.0,1001,Total,007,7}'::text[]) AS id")
    preheat("run", plan_of(preheat, "1001.0\nTotal\n007\n", rank_by="frequency"))
    assert set(redis.keys()) == {b"item:1001.0", b"item:Total", b"item:007"}
    error = preheat("run", plan_of(preheat, "shop:item:7\n"), expect=3)["error"]
    assert '"shop:item:7" is no key of the form item:{id}' in error


def test_a_key_with_another_prefix_is_shown_beside_the_template(preheat, db):
    make_items(db, 9)
    error = preheat("run", plan_of(preheat, "item:1\nproduct:2\n"), expect=2)["error"]
    assert error.startswith("k.txt:2: ") and '"product:2"' in error and "item:{id}" in error


@pytest.mark.parametrize("limit, code", [(2, 0), (1, 2), ("50%", 0), ("49%", 2)])
def test_max_skipped(preheat, db, redis, limit, code):
    make_items(db, 9)
    report = preheat("run", plan_of(preheat, "x\n1\nundefined\n2\n", max_skipped=limit, top=1), expect=code)
    said = report["error"] if code else report["warnings"][0]
    assert "skipped 2 of 4 entries" in said and "k.txt:1: " in said and '"undefined"' in said
    assert redis.keys() == ([] if code else [b"item:1"])


def test_a_pattern_can_be_held_to_no_skips(preheat, db):
    make_items(db, 9)
    assert preheat("run", plan_of(preheat, "/p/1\n/p/x\n", pattern="/p/{id}", max_skipped=0), expect=2)["error"].startswith("k.txt:2: ")


def test_junk_that_only_the_server_knows_takes_no_place(preheat, db, redis):
    db("CREATE TABLE items AS SELECT '2026-03-01'::date + n AS id FROM generate_series(0, 5) n")
    days = ["soon"] * 5 + ["2026-03-02"] * 4 + ["2026-3-2"] * 3 + ["2026-03-04"] * 2 + ["2026-03-01"]
    report = preheat("run", plan_of(preheat, "".join(f"/d/{day}\n" for day in days), pattern="/d/{id}", top=2))
    assert redis.keys() == [b"item:2026-03-02", b"item:2026-03-04"]
    assert report["tiers"][0]["skipped_entries"] == 1 and "k.txt:1: " in report["warnings"][0]


def test_a_pattern_that_matches_nothing_shows_a_line(offline):
    error = offline("check", plan_of(offline, "\n" + request("/product/7"), pattern="/products/{id}"), expect=2)["error"]
    assert error.startswith("k.txt:2: ") and "matches nothing" in error and "GET /product/7" in error


def test_check_shows_each_list(offline):
    plan = offline.plan(tier(name="a", hot_keys=offline.ids(range(1, 1201))), tier(name="b", hot_keys=["item:7"]))
    assert offline("check", plan, text=True).stdout.splitlines()[1:] == [
        '  a: 1,200 entries for item:{id}: "1", "2", "3", "4", "5", ...', '  b: 1 entry for item:{id}: "7"']


@pytest.mark.parametrize("fields, words", [
    ({"pattern": "/p/{sku}"}, "lacks {id}"), ({"pattern": "/p/"}, "lacks {id}"), ({"pattern": "/p/{id"}, "hot_keys.pattern"),
    ({"pattern": "{id}/{id}"}, "twice"), ({"pattern": "{id|md5}"}, "no filter"), ({"pattern": "{n}{id}"}, "hot_keys.pattern"),
    ({"pattern": "{id}", "columns": {"id": "x"}}, "exclude each other"), ({"pattern": "{id}", "rank_by": "n"}, "has no {n}"),
    ({"from": "Page"}, "needs a pattern"), ({"columns": {"sku": "x"}}, "no placeholder"), ({"columns": {"id": []}}, "column's name"),
    ({"top": 0}, "at least 1"), ({"query": "SELECT 1"}, "{file: PATH} or {query: SQL}"),
])
def test_fields_that_make_no_sense_are_refused(offline, fields, words):
    error = offline("check", plan_of(offline, "1\n", **fields), expect=2)["error"]
    assert error.startswith("plan.yaml:") and words in error


def test_a_query_takes_no_selection(offline):
    assert "is for a file" in offline("check", offline.plan(tier(hot_keys={"query": "SELECT 1", "top": 5})), expect=2)["error"]
