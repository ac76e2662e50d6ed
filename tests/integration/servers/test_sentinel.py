"""Finding the primary through Sentinel, and following a failover."""

import signal

import pytest
from support.harness import item_keys, make_items, sessions, tier
from support.servers import free_port, wait_for
from support.topologies import SentinelGroup
from support.tour import tour

PACED = {"max_keys_per_second": 1000}


@pytest.fixture(autouse=True)
def no_url(preheat):
    preheat.env["PREHEAT_REDIS_URL"] = ""


def test_every_command_past_a_sentinel_that_is_down(preheat, db, own):
    group = own(SentinelGroup(password="for sentinels"))
    settings = {**group.settings, "nodes": [f"127.0.0.1:{free_port()}", *group.settings["nodes"]]}
    assert tour(preheat, db, group, redis={"sentinel": settings})["not_checked"] == []


def test_sentinels_and_servers_have_their_own_credentials(preheat, db, own):
    group = own(SentinelGroup(password="unused"))
    make_items(db, 10)
    group.sentinels[0].client.execute_command(
        "ACL", "SETUSER", "finder", "on", ">one", "+sentinel|get-master-addr-by-name", "+sentinel|master")
    primary, = group.primaries
    primary("ACL", "SETUSER", "warmer", "on", ">two", "~*", "+@all")
    settings = {**group.settings, "username": "finder", "password": "one"}
    preheat("run", preheat.plan(redis={"sentinel": settings, "url": f"redis://warmer:two@{group.name}/2"}))
    assert primary.client.info("keyspace")["db2"]["keys"] == 10 + 1  # with the record
    refusal = preheat("run", "plan.yaml", "--redis", f"redis://warmer:one@{group.name}", expect=1)["error"]
    assert f"Redis at 127.0.0.1:{primary.port}" in refusal and "WRONGPASS" in refusal


def test_what_is_wrong_is_named(preheat, db, own):
    group = own(SentinelGroup(password="s3cret"))
    make_items(db, 10)
    for change, code, message in [
        ({"master": "cash"}, 1, 'no sentinel knows a master named "cash"'),
        ({"password": "wrong s3cret"}, 1, f"the sentinel at {group.sentinels[0].address}: authentication failed"),
        ({"password": None}, 1, "set redis.sentinel.password"),
        ({"password": None, "username": "nobody"}, 1, "authentication failed"),
        ({"nodes": [f"127.0.0.1:{free_port()}"]}, 4, "no sentinel can be reached"),
    ]:
        settings = {name: value for name, value in {**group.settings, **change}.items() if value}
        report = preheat("run", preheat.plan(redis={"sentinel": settings}), expect=code)
        assert message in report["error"] and "s3cret" not in report.stdout + report.stderr
    report = preheat("run", preheat.plan(), "--redis", f"redis://:s3cret@{group.sentinels[0].address}", expect=1)
    assert "it is a sentinel" in report["error"] and "redis.sentinel" in report["hint"]


def test_a_slow_sentinel_gets_the_whole_timeout(preheat, db, own):
    group = own(SentinelGroup())
    make_items(db, 10)
    group.sentinels[0].signal(signal.SIGSTOP)
    job = preheat.start("run", preheat.plan(redis={"sentinel": group.settings}), "--verbose")
    job.await_log("asking again")
    group.sentinels[0].signal(signal.SIGCONT)
    assert job.finish().counts("written") == (10,)


@pytest.mark.parametrize("rollout", [[100], [50, 100]])
def test_writes_that_a_demoted_primary_acknowledged_are_made_again(preheat, db, own, rollout):
    group = own(SentinelGroup(3))
    make_items(db, 1000)
    old, new = group.nodes
    # The query holds the job back until the failover is done, with the old primary in its hands.
    db("SELECT pg_advisory_lock(1)")
    held = "SELECT * FROM items WHERE id = ANY($1) AND (SELECT pg_advisory_xact_lock_shared(1)) IS NOT NULL"
    settings = {**group.settings, "nodes": group.settings["nodes"][::-1]}  # the one that leads comes last
    job = preheat.start("run", preheat.plan(tier(hot_keys=preheat.ids(range(1, 1001)), query=held),
                                            rollout=rollout, redis={"sentinel": settings}))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    group.fail_over()
    db("SELECT pg_advisory_unlock(1)")
    report = job.finish()
    assert old.calls("setex") > 0 and "writing them again" in report.stderr
    assert report.counts("written") == (1000,) and new.keys() == item_keys(range(1, 1001))
    preheat("verify", "plan.yaml")


def test_a_primary_that_dies_in_mid_run(preheat, db, own):
    group = own(SentinelGroup(down_after_ms=1000))
    make_items(db, 1000)
    old, new = group.nodes
    job = preheat.start("run", preheat.plan(redis={**PACED, "sentinel": group.settings}))
    wait_for(lambda: old.calls("setex") > 10)
    old.stop()
    assert job.finish().counts("written") == (1000,) and new.keys() == item_keys(range(1, 1001))
