"""value.command, where the user's own program makes each value."""

import json
import signal
import sys
from pathlib import Path

import pytest
from support.harness import make_items, sessions, tier
from support.servers import wait_for

ENCODER = """
import base64, json, os, sys, time
print(os.getpid(), file=open("starts", "a"), flush=True)
for line in sys.stdin.buffer:
    request = json.loads(line)
    key, value = request["key"], line.rstrip()
    {}
    print(json.dumps({{"value_base64": base64.b64encode(value).decode()}}), flush=True)
"""


def command(preheat, statement="pass", **fields):
    return {"command": [sys.executable, "-S", preheat.write("encode.py", ENCODER.format(statement)), "hunter2"], **fields}


def starts(preheat):
    path = preheat.directory / "starts"
    return path.read_text().split() if path.exists() else []


def is_running(preheat):
    return any(Path("/proc", pid).exists() for pid in starts(preheat))


@pytest.mark.parametrize("listed", [False, True])
def test_each_key_gets_its_own_answer_from_one_process(preheat, db, redis, listed):
    make_items(db, 6000, padding=500)
    db("ALTER TABLE items ADD doc json DEFAULT E'{\\r\\n\"a\": 1}'")
    db("UPDATE items SET name = repeat('é', 1500000) WHERE id IN (5, 6)")
    fields = {"hot_keys": preheat.ids(range(1, 6002))} if listed else {}
    plan = preheat.plan(tier(value=command(preheat), **fields), write={"max_value_size": "4MiB"})
    assert preheat("run", plan).counts("written", "missing") == (6000, listed)
    assert len(starts(preheat)) == 1 and not is_running(preheat)
    rows = db("SELECT 'item:' || id, row_to_json(items) FROM items")
    assert [json.loads(value) for value in redis.client.mget([key for key, _ in rows])] == [
        {"key": key, "row": row} for key, row in rows]


def test_the_other_commands_use_the_encoded_value(preheat, db, redis):
    make_items(db, 3)
    plan = preheat.plan(tier(hot_keys=[1, 2, 9], value=command(preheat, 'value = b"<%d>" % len(request["row"])', rows="many")))
    assert preheat("preview", plan).counts("bytes") == (9,)
    preheat("refresh", plan)
    assert redis.client.mget("item:1", "item:2", "item:9") == [b"<1>", b"<1>", b"<0>"]
    preheat("verify", plan)
    (preheat.directory / "encode.py").unlink()
    preheat("purge", plan, "--yes")
    assert redis.client.keys("item:*") == []


@pytest.mark.parametrize("fields", [{}, {"hot_keys": [1, 2, 3]}])
def test_recheck_compares_rows_and_not_the_encoders_bytes(preheat, db, redis, fields):
    make_items(db, 3)
    value = command(preheat, 'value = os.urandom(9)\n    while not os.path.exists("go"): time.sleep(0.01)')
    job = preheat.start("run", preheat.plan(tier(value=value, **fields), write={"recheck": True}))
    wait_for(lambda: starts(preheat))
    db("UPDATE items SET name = 'changed' WHERE id = 2")
    preheat.write("go", "")
    assert job.finish().counts("written", "invalidated") == (3, 1)
    assert sorted(redis.client.keys("item:*")) == [b"item:1", b"item:3"]


def test_the_drills_clients_share_one_encoder(preheat, db):
    make_items(db, 20)
    value = command(preheat, 'print(key, file=open("asked", "a"), flush=True)')
    plan = preheat.plan(tier(hot_keys=list(range(1, 21)), value=value))
    report = preheat("drill", plan, "--scenario", "cold-start", "--duration", "1s", "--clients", 4, "--seed", 1)
    assert report["scenarios"][0]["unprotected"]["db_queries"] > 0
    assert len((preheat.directory / "asked").read_text().split()) > 20  # the warm-up's, and the clients' misses
    assert len(starts(preheat)) == 1 and not is_running(preheat)


def test_a_query_that_starts_again_keeps_the_counts_and_the_encoder(preheat, db, redis):
    make_items(db, 3000, padding=200)
    db("CREATE TABLE gate AS SELECT true AS is_shut")
    query = "SELECT * FROM items WHERE id <> 2900 OR (SELECT pg_sleep(60 * is_shut::int) IS NOT NULL FROM gate)"
    job = preheat.start("run", preheat.plan(tier(query=query, value=command(preheat))))
    wait_for(lambda: starts(preheat) and sessions(db, "wait_event = 'PgSleep'"))
    db("UPDATE gate SET is_shut = false")
    db("SELECT pg_terminate_backend(%s)", sessions(db, "wait_event = 'PgSleep'")[0])
    assert job.finish().counts("planned", "written", "duplicate") == (3000, 3000, 0)
    assert len(redis.client.keys("item:*")) == 3000 and len(starts(preheat)) == 1


def test_an_error_or_a_large_value_is_a_bad_row(preheat, db, redis):
    make_items(db, 5)
    value = command(preheat, 'value = b"x" * {"item:3": 101, "item:4": 3000000}.get(key, 100)\n'
                             '    if key == "item:2": print(\'{"error": "no price"}\', flush=True); continue')
    outcome = preheat("run", preheat.plan(tier(value=value), write={"max_bad_rows": 3, "max_value_size": 100}))
    assert '"item:2": value.command: no price' in outcome.stderr
    assert outcome.stderr.count("over write.max_value_size") == 2
    assert sorted(redis.client.keys("item:*")) == [b"item:1", b"item:5"]


@pytest.mark.parametrize("statement, words", [
    ('sys.exit("cannot reach postgres://app:hunter2@db/shop")', "exited with 1"),
    ("os.kill(os.getpid(), 9)", "killed by signal 9"),
    ('print("hunter2")', "is not JSON"),
    ("print({})", "has no string as value_base64"),
    ('print(\'{"value_base64": "YQ==YQ=="}\')', "is not padded base64"),
    ("time.sleep(60)", "no answer within hooks.timeout"),
    ('os.write(1, b\'{"value_base64": ""}\\n\' * 2); continue', "more answers than it got rows")])
def test_a_broken_encoder_fails_the_run(preheat, db, statement, words):
    make_items(db, 1)
    plan = preheat.plan(tier(value=command(preheat, statement)), hooks={"timeout": "200ms" if "sleep" in statement else "1m"})
    outcome = preheat("run", plan, expect=1)
    assert words in outcome["error"]
    assert "hunter2" not in outcome.stdout + outcome.stderr
    assert not is_running(preheat)


def test_a_signal_ends_the_encoder(preheat, db):
    make_items(db, 1)
    job = preheat.start("run", preheat.plan(tier(value=command(preheat, "time.sleep(60)"))))
    wait_for(lambda: starts(preheat))
    job.process.send_signal(signal.SIGTERM)
    assert job.finish(expect=143).counts("written") == (0,)
    assert not is_running(preheat)


def test_the_deadline_ends_the_encoder(preheat, db):
    make_items(db, 1)
    plan = preheat.plan(tier(value=command(preheat, "time.sleep(60)")))
    assert "deadline" in preheat("run", plan, "--deadline", "500ms", expect=4)["error"]
    assert not is_running(preheat)


def test_a_missing_program_is_found_before_the_first_write(preheat, db, redis):
    make_items(db, 1)
    plan = preheat.plan(tier(), tier(name="later", key="later:{id}", value={"command": ["./absent"]}))
    assert "not an executable program" in preheat("run", plan, expect=2)["error"]
    assert redis.client.keys("item:*") == []


@pytest.mark.parametrize("fields, words", [
    ({"value": {"command": ["true"], "compress": "zlib"}}, "takes no compress"),
    ({"value": {"command": []}}, "value.command is empty"),
    ({"value": {"command": ["true"]}, "logical_expiry": {}}, "logical_expiry cannot wrap")])
def test_settings_that_cannot_go_with_it_are_refused(offline, fields, words):
    assert words in offline("check", offline.plan(tier(**fields)), expect=2).stderr
