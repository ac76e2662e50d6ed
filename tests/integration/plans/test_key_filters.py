"""Filters in a key, judged by Python's hashlib, str.lower and quote."""

import hashlib
import json
from urllib.parse import quote

import pytest

EMAILS = ["Ann@Example.com", "bob+1@example.com", "Émile Ω/~*@example.com"]
ALL = "SELECT * FROM users ORDER BY id"
EXACT = "SELECT * FROM users WHERE email = ANY($1) ORDER BY id"
FOLDED = "SELECT * FROM users WHERE lower(email) = ANY($1) ORDER BY id"


@pytest.fixture(autouse=True)
def users(db):
    db("CREATE TABLE users (id serial, email text)")
    for email in EMAILS:
        add(db, email)


def add(db, email):
    db(f"INSERT INTO users (email) VALUES ('{email}')")


def digest(kind, text):
    return hashlib.new(kind, text.encode()).hexdigest()


def users_by(key, query=ALL, **fields):
    return {"name": "users", "key": key, "query": query, **fields}


def ids(redis):
    return {key.decode(): json.loads(redis("GET", key))["id"] for key in redis.keys()}


@pytest.mark.parametrize("fields", [{}, {"query": EXACT, "hot_keys": EMAILS}], ids=["query", "list"])
def test_shards_write_each_filters_keys_and_purge_removes_them(preheat, redis, fields):
    filters = {"md5": lambda e: digest("md5", e), "sha1": lambda e: digest("sha1", e), "lower": str.lower,
               "sha256": lambda e: digest("sha256", e), "urlencode": lambda e: quote(e, safe=""),
               "lower|md5": lambda e: digest("md5", e.lower())}
    plan = preheat.plan(*(users_by(f"{name}:{{email|{name}}}", name=f"t{i}", **fields) for i, name in enumerate(filters)),
                        write={"recheck": True, "recheck_delay": "0s"})
    written = [preheat("run", plan, "--shard", shard).counts("written")[0] for shard in ("0/2", "1/2")]
    assert min(written) > 0 and sum(written) == 18
    assert ids(redis) == {f"{name}:{apply(email)}": id for name, apply in filters.items() for id, email in enumerate(EMAILS, 1)}
    preheat("verify", plan)
    preheat("purge", plan, "--yes")
    assert redis.keys() == []


def test_an_escaped_key_in_a_list_finds_its_row(preheat, redis):
    keys = [f"u:{quote(email, safe='')}" for email in EMAILS]
    preheat("run", preheat.plan(users_by("u:{email|urlencode}", EXACT, hot_keys=keys)))
    assert ids(redis) == dict(zip(keys, (1, 2, 3)))


@pytest.mark.parametrize("key, entry, message", [
    ("u:{email|md5}", "u:" + digest("md5", "a"), "holds a digest, which cannot be turned back"),
    ("u:{email|urlencode}", "u:a+b", "is not a key that u:{email|urlencode} can give"),
    ("u:{email|lower}", "u:Ann", "is not a key that u:{email|lower} can give"),
])
def test_check_names_a_key_that_gives_no_value(offline, key, entry, message):
    plan = offline.plan(users_by(key, EXACT, hot_keys=offline.ids(["bare", entry])))
    stderr = offline("check", plan, expect=2, text=True).stderr
    assert message in stderr and "ids.txt:2" in stderr and "ids.txt:1" not in stderr


def test_a_lowered_key_finds_its_row_again_for_recheck(preheat, redis):
    plan = preheat.plan(users_by("u:{email|lower}", FOLDED, hot_keys=["u:ann@example.com"]),
                        write={"recheck": True, "recheck_delay": "0s"})
    preheat("run", plan)
    assert ids(redis) == {"u:ann@example.com": 1}


def test_a_spelling_without_a_row_does_not_hide_the_one_that_has_it(preheat, redis):
    preheat("run", preheat.plan(users_by("u:{email|lower}", EXACT, hot_keys=["ANN@example.com", EMAILS[0]],
                                         missing={"value": "-"}, max_missing="100%")))
    assert ids(redis) == {"u:ann@example.com": 1}


@pytest.mark.parametrize("fields, planned", [
    ({}, 4), ({"query": FOLDED, "hot_keys": ["ann@example.com"]}, 2),
    ({"query": EXACT, "hot_keys": [EMAILS[0], "ANN@example.com"]}, 2)], ids=["query", "one entry", "two entries"])
def test_rows_that_differ_only_in_case_clash(preheat, db, redis, fields, planned):
    add(db, "ANN@example.com")
    plan = preheat.plan(users_by("u:{email|lower|md5}", **fields), write={"max_bad_rows": 1})
    report = preheat("run", plan)
    assert tuple(report.counts("planned", "written", "bad")) == (planned, planned - 1, 1)
    assert "ANN@example.com" in report.stderr and "letter case" in report.stderr
    assert ids(redis)["u:" + digest("md5", "ann@example.com")] == 1


def test_a_collection_gathers_every_case(preheat, db, redis):
    add(db, "ANN@example.com")
    preheat("run", preheat.plan(users_by("u:{email|lower}", value={"format": "set", "member": "id"})))
    assert redis.client.smembers("u:ann@example.com") == {b"1", b"4"}


def test_a_column_may_have_a_bar_in_its_name(preheat, redis):
    preheat("run", preheat.plan(users_by("u:{a|b}", 'SELECT id, id AS "a|b" FROM users')))
    assert ids(redis) == {"u:1": 1, "u:2": 2, "u:3": 3}
    both = preheat.plan(users_by("u:{id|md5}", 'SELECT id, id AS "id|md5" FROM users'))
    assert "rename the column" in preheat("run", both, expect=2, text=True).stderr
    typo = preheat.plan(users_by("u:{email|md6}"))
    assert "the filters are md5" in preheat("check", typo, text=True).stderr
    assert "the filters are md5" in preheat("run", typo, expect=2, text=True).stderr


def test_drill_reads_hashed_keys(preheat, redis):
    plan = preheat.plan(users_by("u:{email|lower|md5}", EXACT, hot_keys=EMAILS))
    (scenario,) = preheat("drill", plan, "--scenario", "cold-start", "--duration", "200ms", "--clients", 2)["scenarios"]
    assert scenario["protected"]["db_queries"] == 0 < scenario["unprotected"]["db_queries"]
    assert redis.keys() == []


def test_an_entry_with_capitals_finds_its_row_in_a_query_that_lowers(preheat, redis):
    users = users_by("u:{email|lower}", FOLDED, hot_keys=[*EMAILS[:2], EMAILS[0], "Nobody"], missing={"value": "-"})
    assert preheat("run", preheat.plan(users)).counts("written", "missing", "markers", "invalidated") == (2, 1, 1, 0)
    assert redis("GETDEL", "u:nobody") == b"-"
    assert ids(redis) == {"u:ann@example.com": 1, "u:bob+1@example.com": 2}
