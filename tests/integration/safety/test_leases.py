"""Which jobs of one plan may run together."""

import socket

import pytest
from support.harness import make_items
from support.servers import wait_for
from support.topologies import Cluster, Twemproxy

WAITING = "another run holds the lock"


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 100)


def paused(preheat, shard, **fields):
    plan = preheat.plan(name="same", file="paused.yaml", rollout=[{"keys": 50, "pause": "10m"}, 100], **fields)
    job = preheat.start("run", plan, "--shard", shard)
    job.await_log("pausing")
    assert WAITING not in job.log
    return job


def stop(job):
    job.process.terminate()
    job.finish(143)


def locks(*nodes):
    return [key for node in nodes for key in node.client.scan_iter("preheat:lock:*", 10000)]


def test_jobs_that_overlap_a_sharded_run_exit_5(preheat, redis):
    paused(preheat, "0/2")
    holder = f"run on {socket.gethostname()} (pid {preheat.jobs[0].process.pid}, since "
    keys, plan = redis.keys(), preheat.plan(name="same")
    for job in [preheat.start("purge", plan, "--yes"), preheat.start("refresh", plan), preheat.start("run", plan, "--shard", "1/3")]:
        error = job.finish(5)["error"]
        assert "holds the lock" in error and holder in error
    assert redis.keys() == keys != []


@pytest.mark.parametrize("topology", [Cluster, Twemproxy])
def test_purge_waits_for_the_last_shard(preheat, own, topology):
    servers, fields = own(topology()), {"redis": {"proxy": topology is Twemproxy}, "write": {"evict": "allow"}}
    preheat.env["PREHEAT_REDIS_URL"] = servers.url
    first, last = paused(preheat, "0/2", **fields), paused(preheat, "1/2", **fields)
    stop(first)
    purge = preheat.start("purge", preheat.plan(name="same", **fields), "--yes")
    purge.await_log(WAITING)
    stop(last)
    purge.finish()
    assert servers.keys() == locks(*servers.nodes) == []


@pytest.mark.parametrize("held, wanted", [("0/1", "1/2"), ("0/2", "0/4")])
def test_a_shard_waits_for_a_job_of_another_count(preheat, redis, held, wanted):
    holder = paused(preheat, held)
    job = preheat.start("run", preheat.plan(name="same"), "--shard", wanted)
    job.await_log(WAITING)
    stop(holder)
    job.finish()
    assert locks(redis) == []


def test_shards_count_themselves_again_after_an_eviction(preheat, redis):
    first, last = paused(preheat, "0/2"), paused(preheat, "1/2")
    (shared,) = [key for key in locks(redis) if key.endswith(b":0/1")]
    redis("DEL", shared)
    wait_for(lambda: -int(redis("GET", shared) or 0) % 65536 == 2)
    stop(first)
    assert 0 < redis("TTL", shared) <= 15
    stop(last)
    assert locks(redis) == []
