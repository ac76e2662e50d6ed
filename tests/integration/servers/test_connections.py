"""Reaching the servers, failing to, and keeping secrets."""

import os
import pty
import signal
import subprocess

import pytest
from support.harness import item_keys, make_items, sessions, tier
from support.servers import Postgres, Redis, free_port, wait_for


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 10)


def test_password_and_database_number(preheat, own):
    server = own(Redis("--requirepass", "p@ss/w%rd", password="p@ss/w%rd", db=3))
    preheat("run", preheat.plan(), "--redis", f"redis://:p%40ss%2Fw%25rd@127.0.0.1:{server.port}/3")
    assert len(server.keys()) == 10
    assert "requires a password" in preheat("run", "plan.yaml", "--redis", server.url, expect=1)["error"]


def test_a_flag_beats_the_variable_which_beats_the_plan(preheat, db, redis, own):
    in_plan, in_flag = own(Redis()), own(Redis())
    plan = preheat.plan(redis={"url": "${URL}"}, postgres={"url": db.url})
    for expected, arguments, env in [
        (in_flag, ["--redis", in_flag.url], {}), (redis, [], {}),
        (in_plan, [], {"URL": in_plan.url, "PREHEAT_REDIS_URL": "", "PREHEAT_POSTGRES_URL": ""}),
    ]:
        assert expected.keys() == []
        preheat("run", plan, *arguments, env=env)
        assert len(expected.keys()) == 10


def test_postgres_falls_back_on_its_own_variables(preheat, postgres, db):
    env = {"PREHEAT_POSTGRES_URL": "", "PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGUSER": "postgres",
           "PGDATABASE": db.value("SELECT current_database()")}
    assert preheat("run", preheat.plan(), env=env).counts("written") == (10,)


@pytest.mark.parametrize("option, url", [("--redis", "redis://127.0.0.1:{}"), ("--postgres", "postgresql://127.0.0.1:{}/x")])
def test_a_closed_port_exits_4_at_once(preheat, option, url):
    report = preheat("run", preheat.plan(), option, url.format(free_port()), expect=4)
    assert "Connection refused" in report["error"] and "retrying" not in report.stderr


def test_a_frozen_redis_times_out(preheat, redis):
    redis.signal(signal.SIGSTOP)
    assert "timed out" in preheat("run", preheat.plan(redis={"timeout": "300ms"}), expect=4)["error"]


def test_a_frozen_postgres_times_out(preheat, own):
    server = own(Postgres())
    server.signal(signal.SIGSTOP)
    assert "timed out" in preheat("run", preheat.plan(), "--postgres", server.admin.url + "?connect_timeout=1", expect=4)["error"]


def test_a_slow_query_meets_the_statement_timeout(preheat):
    plan = preheat.plan(tier(query="SELECT 1 AS id FROM pg_sleep(60)"), postgres={"statement_timeout": "500ms"})
    assert "statement timeout" in preheat("run", plan, expect=4)["error"]


def test_no_touch_is_never_asked_for(preheat, redis):
    """It crashes Redis 8.0.2 in a reshard. An older server refuses it, and a newer one counts it."""
    preheat("run", preheat.plan())
    assert redis.client.info()["total_error_replies"] == redis.calls("client|no-touch") == 0


def test_a_denied_write_names_the_key(preheat, redis):
    redis("ACL", "SETUSER", "default", "-setex")
    report = preheat("run", preheat.plan(), expect=1)
    assert '"item:1"' in report["error"] and "NOPERM" in report["error"] and report.counts("written") == (0,)


@pytest.mark.parametrize("fields", [{}, {"hot_keys": list(range(1, 11))}])
def test_a_query_that_fails_midway_is_never_complete(preheat, redis, fields):
    """Rows 7 to 10 exist, so a marker for one of them would take the cut-off result for the whole."""
    query = "SELECT id, 1 / (7 - id) AS x FROM items" + (" WHERE id = ANY($1)" if fields else "")
    markers = {"missing": {"value": "-"}, "max_missing": "100%"} if fields else {}
    report = preheat("run", preheat.plan(tier(**fields, **markers, query=query), rollout=["100%"]), expect=2)
    assert "division by zero" in report["error"] and "plan.yaml:" in report["error"]
    assert set(redis.keys()) <= set(item_keys(range(1, 7))) and report.counts("missing", "markers") == (0, 0)
    assert report["totals"]["planned"] == (10 if fields else None)


def test_the_hint_for_a_malformed_url_is_whole(preheat):
    hint = preheat("run", preheat.plan(), "--postgres", "postgresql://u:p%zz@127.0.0.1/x", expect=2)["hint"]
    assert "postgresql:// or is a key=value string; in a password, write @ as %40" in hint


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams(preheat, db, redis, closing):
    db("SELECT pg_advisory_lock(1)")
    plan = preheat.plan(tier(query="SELECT * FROM items WHERE (SELECT pg_advisory_xact_lock_shared(1)) IS NOT NULL"))
    job = preheat.start("run", plan, "--verbose", text=True, wrapper=["bash", "-c", f'exec "$@" {closing}', "bash"],
                        stdin=subprocess.DEVNULL)
    wait_for(lambda: job.process.poll() is not None or sessions(db, "wait_event = 'advisory'"))
    streams = [os.readlink(f"/proc/{job.process.pid}/fd/{number}") for number in range(3)]
    assert streams[0] == "/dev/null" and (streams[1] == "/dev/null") == (">&-" in closing.split())
    assert streams[2] == ("/dev/null" if "2>&-" in closing else str(job.errors))
    db("SELECT pg_advisory_unlock(1)")
    job.finish()
    assert redis.keys() == item_keys(range(1, 11)) and redis.client.info()["total_error_replies"] == 0


@pytest.mark.parametrize("option, url, code", [
    ("--redis", "redis://:s3cret@127.0.0.1:{redis}", 1), ("--redis", "redis://u:s3cret@127.0.0.1:{redis}", 1),
    ("--redis", "redis://u:s3cret", 2), ("--redis", "redis://:s3cret%zz@127.0.0.1:{redis}", 2),
    ("--redis", "http://:s3cret@127.0.0.1", 2), ("--redis", "redis://127.0.0.1:{redis}?password=s3cret", 2),
    ("--postgres", "postgresql://u:s3cret@127.0.0.1:{pg}/x", 1), ("--postgres", "postgresql://u:s3cret%zz@127.0.0.1/x", 2),
    ("--postgres", "postgresql://u:a@s3cret@127.0.0.1:{pg}/x", 2), ("--postgres", "postgresql://u:1/s3cret@127.0.0.1/x", 2),
    ("--postgres", "postgresql+psycopg://u:s3cret@127.0.0.1/x", 2), ("--postgres", "password=a s3cret", 2),
    ("--reddis", "redis://:s3cret@127.0.0.1", 2), ("--seed", "redis://:s3cret@127.0.0.1", 2),
])
def test_no_secret_is_printed(preheat, redis, postgres, option, url, code):
    report = preheat("run", preheat.plan(), "--verbose", f"{option}={url.format(redis=redis.port, pg=postgres.port)}", expect=code)
    assert "s3cret" not in report.stdout + report.stderr


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_a_bar_and_colour(preheat, no_colour):
    slow = "SELECT id, repeat('x', 20000) AS v FROM generate_series(1, 12) id WHERE pg_sleep(0.05) IS NOT NULL"
    ours, theirs = pty.openpty()
    job = preheat.start("run", preheat.plan(tier(query=slow)), text=True, env={"TERM": "xterm", "NO_COLOR": no_colour},
                        wrapper=["bash", "-c", f'exec "$@" >&{theirs} 2>&1', "bash"], pass_fds=[theirs])
    job.finish()
    screen = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"\rwriting " in screen and b"/s" in screen
    assert (b"\033[32m" in screen) == (not no_colour)
