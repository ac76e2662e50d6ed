"""hot_keys.each: every entry of a list with each of some values."""

import pytest
from support.harness import tier

QUERY = "SELECT p.* FROM pages p JOIN unnest($1::%s[], $2::int[]) AS k(locale, id) USING (locale, id)"


def plan_of(preheat, content=None, file="k.txt", key="p:{locale}:{id}", type="text", plan={}, **fields):
    source = {} if content is None else {"file": preheat.write(file, content)}
    return preheat.plan(tier(key=key, query=QUERY % type, hot_keys={"each": {"locale": ["en", "de"]}, **source, **fields}), **plan)


def make_pages(db, type="text"):
    db("DROP TYPE IF EXISTS language; CREATE TYPE language AS ENUM ('en', 'de', 'fr');"
       f"CREATE TABLE pages AS SELECT locale::{type}, id, 'a' AS title FROM unnest('{{en,de,fr}}'::text[]) locale, generate_series(1, 9) id")


def keys(*ids):
    return {f"p:{locale}:{id}".encode() for locale in ("en", "de") for id in ids}


@pytest.mark.parametrize("file, content, fields", [
    ("k.txt", "7\n3\n", {}),
    ("k.txt", "p:fr:7\np:en:3\np:de:7\n5\n", {"top": 2}),
    ("k.csv", "id,views\n3,1\n7,2\n5,0\n", {"rank_by": "views", "top": 2}),
    ("k.jsonl", '{"id":7}\n{"id":3,"locale":"fr"}\n', {}),
    ("k.log", "/p/3\n/p/7\n/p/7\n/p/5\n", {"pattern": "/p/{id}", "top": 2}),
    ("k.log", "/en/p/3\n/fr/p/7\n/de/p/7\n", {"pattern": "/{locale}/p/{id}"}),
])
def test_an_entry_s_combinations_stay_together(offline, file, content, fields):
    found = offline("check", plan_of(offline, content, file, **fields))["plans"][0]["lists"][0]
    assert (found["entries"], found["first"]) == (4, ["en,7", "de,7", "en,3", "de,3"])


def test_several_names_give_their_product(offline):
    hot_keys = {"file": offline.write("k.txt", "7\n"), "each": {"size": ["s", "l"], "locale": ["en", "de"]}}
    plan = offline.plan(tier(key="p:{locale}:{id}:{size}", query="SELECT $1, $2, $3", hot_keys=hot_keys))
    assert offline("check", plan)["plans"][0]["lists"][0]["first"] == ["en,7,s", "en,7,l", "de,7,s", "de,7,l"]


def test_a_bare_path_is_not_taken_for_a_whole_key(offline):
    plan = plan_of(offline, "about/us\nde/help\n", key="{locale}/{id}")
    assert offline("check", plan)["plans"][0]["lists"][0]["first"] == ["en,about/us", "de,about/us", "en,help", "de,help"]


@pytest.mark.parametrize("type", ["text", "language"])
def test_top_and_skips_count_entries(preheat, db, redis, type):
    make_pages(db, type)
    plan = plan_of(preheat, "/p/x\n/p/x\n/p/x\n/p/07\n/p/3\n/p/7\n/p/5\n", type=type, pattern="/p/{id}", top=2, plan={"write": {"batch": 3}})
    report = preheat("run", plan)
    assert set(redis.keys()) == keys(7, 3) and report.counts("planned", "written") == (4, 4)
    assert "skipped 1 of 4 entries" in report["warnings"][0]


def test_a_query_with_shards_and_verify(preheat, db, redis):
    make_pages(db)
    plan = plan_of(preheat, query="SELECT generate_series(1, 6)")
    written = [preheat("run", plan, "--shard", f"{shard}/2").counts("written")[0] for shard in (0, 1)]
    assert set(redis.keys()) == keys(*range(1, 7)) and sum(written) == 12 and min(written) > 0
    preheat("verify", plan)
    redis("SET", "p:de:4", "{}", "EX", 100)
    preheat("verify", plan, expect=3)


def test_other_values_are_an_edit_of_the_list(preheat, db):
    make_pages(db)
    preheat("run", plan_of(preheat, "1\n2\n"))
    assert "still has 2 keys" in preheat("run", plan_of(preheat, "1\n2\n", each={"locale": ["en", "fr"]}))["warnings"][0]


def test_a_value_that_the_column_cannot_hold_stops_the_job(preheat, db, redis):
    make_pages(db, "language")
    error = preheat("run", plan_of(preheat, "/en/\n", type="language", pattern="/{locale}/", each={"id": [1, "x"]}), expect=2)["error"]
    assert "hot_keys.each.id" in error and '"x"' in error
    assert '"xx"' in preheat("run", plan_of(preheat, "1\n", type="language", each={"locale": ["en", "xx"]}), expect=2)["error"]
    assert redis.keys() == []


@pytest.mark.parametrize("each, words", [
    ({"lang": ["en"]}, '"lang" is no placeholder'), ({"locale": []}, "one or more values"), ({"locale": "en"}, "expected a list"),
    ({"locale": ["en", ""]}, "item 2 is empty"), ({"locale": [["en"]]}, "no single value"), ({"locale": ["en", "en"]}, "twice"),
    ({"locale": list(range(1001))}, "more than 1,000"), ({"locale": ["en"], "id": [1]}, "leaves no placeholder"),
    ({"locale": ["a${UNSET_LOCALE}"]}, "UNSET_LOCALE"), (["en"], "hot_keys.each"),
])
def test_what_is_refused(offline, each, words):
    error = offline("check", plan_of(offline, "1\n", each=each), expect=2)["error"]
    assert error.startswith("plan.yaml:") and words in error
