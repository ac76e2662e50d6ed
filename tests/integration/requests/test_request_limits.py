"""A request tier must harm neither the application, nor the database, nor Redis."""

import collections
import contextlib
import datetime
import email.utils
import json
import socket
import threading
import time

import pytest
from redis import ResponseError

from support.harness import PEAK, is_sanitized
from support.servers import wait_for
from support.site import Answer
from support.topologies import Cluster


def test_it_begins_with_one_request_and_widens_to_its_limit(warmer, site):
    site.answer = lambda request: time.sleep(0.01)
    warmer("run", warmer.pages(range(150), concurrency=3, max_latency="20s"))
    assert [request.under_way for request in site.requests[:8]] == [1] * 8
    assert max(request.under_way for request in site.requests) == 3


def test_it_narrows_when_answers_are_too_slow(warmer, site):
    site.answer = lambda request: time.sleep(0.002)
    warmer("run", warmer.pages(range(40), concurrency=64, max_latency="1ms"))
    assert max(request.under_way for request in site.requests) == 1


def test_it_does_not_widen_while_requests_fail(warmer, site):
    site.answer = lambda request: time.sleep(0.002) or (Answer(500) if request.target[-1] in "05" else None)
    assert warmer("run", warmer.pages(range(60), max_latency="20s", max_failed=12)).counts("bad") == (12,)
    assert max(request.under_way for request in site.requests) == 1


def test_it_keeps_to_its_rate(warmer, site):
    warmer("run", warmer.pages(range(40), max_per_second=100))
    assert site.requests[39].at - site.requests[0].at > 0.25


@pytest.mark.parametrize("status, header, least", [
    (429, lambda: {"Retry-After": "1"}, 1), (503, lambda: {"Retry-After": email.utils.formatdate(time.time() + 2.5, usegmt=True)}, 1), (429, dict, 0.5)])
def test_one_refusal_pauses_all_requests_and_is_tried_again(warmer, site, redis, status, header, least):
    refused = []

    def answer(request):
        if request.target == "/p/60" and not refused:
            refused.append(time.monotonic())
            return Answer(status, "", header())
        return time.sleep(0.002)

    site.answer = answer
    report = warmer("run", warmer.pages(range(400), max_latency="20s"))
    assert len(redis.keys()) == 400 and report["tiers"][0]["requests"]["retried"] == 1
    # The refusal may be overtaken on its way, so the pause is sought among the later requests.
    later = [request for request in site.requests if request.at > refused[0]]
    assert max(b - a for a, b in zip([refused[0]] + [r.at for r in later], [r.at for r in later])) > least * 0.8
    assert next(request.at for request in later if request.target == "/p/60") - refused[0] >= least


def test_a_pause_as_long_as_the_retry_timeout_is_waited_out(warmer, site):
    """Both are a minute by many defaults, and every request under way is told the same."""
    together, refused = threading.Barrier(2), set()

    def answer(request):
        if request.target in ("/p/30", "/p/31") and request.target not in refused:
            refused.add(request.target)
            together.wait(20)
            return Answer(429, "", {"Retry-After": "1"})

    site.answer = answer
    report = warmer("run", warmer.pages(range(50), concurrency=2, max_latency="20s", plan={"retry": {"timeout": "1s"}}))
    assert report.counts("written", "bad") == (50, 0)


def test_an_application_that_only_refuses_is_given_up(warmer, site):
    site.answer = lambda request: Answer(503, "", {"Retry-After": "3600"})
    assert "status 503" in warmer("run", warmer.pages(range(100)), expect=4)["error"]
    assert len(site.requests) == 1


def test_one_url_that_is_always_refused_is_only_a_failed_url(warmer, site):
    site.answer = lambda request: Answer(503) if request.target == "/p/3" else None
    report = warmer("run", warmer.pages(range(6), max_failed=1, plan={"retry": {"timeout": "1s"}}))
    assert report.counts("written", "bad") == (5, 1)


def test_a_request_that_hangs_times_out(warmer, site):
    released = threading.Event()
    site.answer = lambda request: released.wait(30) and None
    assert "Timeout" in warmer("run", warmer.pages([1], timeout="50ms"), expect=3)["error"]
    released.set()


def test_it_waits_while_the_database_is_too_busy(preheat, db, postgres, site, own):
    busy = postgres.database("postgres")
    sleeper = threading.Thread(target=lambda: pytest.raises(Exception, busy, "SELECT pg_sleep(60)"))

    def answer(request):
        if request.target == "/p/5":
            sleeper.start()
        return time.sleep(0.005)

    site.answer = answer
    pages = {"name": "pages", "request": {"url": site.url + "/p/{id}"}, "hot_keys": preheat.ids(range(100000))}
    try:
        report = preheat("run", preheat.plan(pages, gate={"max_db_active": 0}, retry={"timeout": "1s"}), expect=3)
    finally:
        db("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(60)'")
        sleeper.join()
        busy.close()
    assert "max_db_active" in report["error"] and "middle of a step" in report["error"]


def test_it_stops_while_redis_has_too_many_clients(warmer, site, redis, own):
    def answer(request):
        for _ in range(30 * (request.target == "/p/5")):
            own(socket.create_connection(("127.0.0.1", redis.port)))

    site.answer = answer
    plan = warmer.pages(range(100000), max_per_second=200, plan={"gate": {"max_clients": 20, "wait": "0s", "window": "100ms"}, "retry": {"timeout": "1s"}})
    error = warmer("run", plan, expect=3)["error"]
    assert "max_clients" in error and "middle of a step" in error


@pytest.mark.parametrize("size", [2000, 200000])
def test_it_stops_before_the_application_makes_redis_evict(warmer, site, redis, size):
    redis.client.mset({f"session:{i}": "x" * 100 for i in range(2000)})
    redis("CONFIG", "SET", "maxmemory", redis.client.info()["used_memory"] + 3_000_000, "maxmemory-policy", "allkeys-lru")

    def answer(request):
        redis("SET", "page:" + request.target, "x" * size, "EX", 600)
        return Answer(200, request.target)

    site.answer = answer
    report = warmer("run", warmer.pages(range(5000), concurrency=8), expect=3)
    assert "before Redis is full" in report["error"] and '"session:*"' in report["error"]
    assert redis.client.info()["evicted_keys"] == 0 and len(redis.client.keys("page:*")) * size > 500_000


def fill_many(site, redis, each, ttl=3600, value="x"):
    """Each request writes many keys with one TTL. Gives the expiry that the application meant for each."""
    meant = {}

    def answer(request):
        keys = [f"page:{request.target}:{i}" for i in range(each)]
        if keys[0] not in meant:
            redis.client.eval("for _, k in ipairs(KEYS) do redis.call('SET', k, ARGV[1], 'EX', ARGV[2]) end", each, *keys, value, ttl)
            meant.update(zip(keys, redis.each("PEXPIRETIME", keys)))
        return Answer(200, request.target)

    site.answer = answer
    return meant


def seconds_of(redis, meant):
    now = dict(zip(meant, redis.each("PEXPIRETIME", list(meant))))
    return now, collections.Counter(at // 1000 for at in now.values())


def test_ten_thousand_keys_expire_evenly_and_none_later(warmer, site, redis):
    redis("SET", "page:old", "x", "EX", 3600)
    old = redis("PEXPIRETIME", "page:old")
    meant = fill_many(site, redis, 100)
    warmer("run", warmer.pages(range(100), plan={"rollout": [10, 50, 100]}))
    now, seconds = seconds_of(redis, meant)
    assert len(now) == 10000 and all(meant[key] - 722_000 <= now[key] <= meant[key] for key in meant)
    assert max(seconds.values()) <= 1.5 * 10000 / 720
    assert redis("PEXPIRETIME", "page:old") == old


def test_avoid_and_the_limit_on_expiries_move_keys_down(warmer, site, redis):
    start = (int(time.time()) + 3000) // 60 * 60
    clock = lambda at: time.strftime("%H:%M", time.gmtime(at))
    meant = fill_many(site, redis, 100)
    ttl = {"jitter": "1%", "timezone": "UTC", "avoid": [{"from": clock(start), "to": clock(start + 1200)}], "max_expiries_per_second": 5}
    assert warmer("run", warmer.pages(range(10), plan={"ttl": ttl}))["warnings"] == []
    _, seconds = seconds_of(redis, meant)
    assert max(seconds.values()) == 5 and start - 210 <= min(seconds) and max(seconds) < start


@pytest.mark.parametrize("has_own_expiry", [False, True])
def test_only_hold_until_lengthens_and_not_a_value_with_its_own_expiry(warmer, site, redis, has_own_expiry):
    hold = int(time.time()) + 7200
    meant = fill_many(site, redis, 10, value=json.dumps({"value": 1, "expires": int(time.time() + 3590) * 1000}) if has_own_expiry else "x")
    ttl = {"hold_until": datetime.datetime.fromtimestamp(hold, datetime.timezone.utc).isoformat()}
    report = warmer("run", warmer.pages(range(10), plan={"ttl": ttl}))
    now, seconds = seconds_of(redis, meant)
    assert all(now[key] <= meant[key] if has_own_expiry else hold <= now[key] // 1000 <= hold + 360 for key in meant)
    assert len(report["warnings"]) == has_own_expiry and max(seconds.values()) <= 2


def test_keys_are_found_spread_and_purged_on_every_node_of_a_cluster(warmer, site, own):
    cluster = own(Cluster())

    def answer(request):
        for node in cluster.nodes:
            with contextlib.suppress(ResponseError):  # from those that do not own the key
                node("SET", "page:" + request.target, "x", "EX", 3600, "NX")
        return Answer(200, request.target)

    site.answer = answer
    plan = warmer.pages(range(60))
    assert warmer("run", plan, "--redis", cluster.url)["tiers"][0]["requests"]["appeared"] == 60
    assert all(2800 < min(node.each("TTL", node.keys())) < 3400 for node in cluster.nodes)
    warmer("purge", plan, "--yes", "--redis", cluster.url)
    assert not any(node.keys() for node in cluster.nodes)


def test_a_key_with_no_ttl_is_left(warmer, site, redis):
    site.ttl = None
    assert warmer("run", warmer.pages(range(10)))["tiers"][0]["requests"]["no_ttl"] == 10
    assert redis.each("TTL", redis.keys()) == [-1] * 10


def test_it_says_when_the_warm_up_outlasts_the_keys(warmer, site, redis):
    def answer(request):
        redis("SET", "page:" + request.target, "x", "PX", 1000)
        if request.target == "/p/0":
            wait_for(lambda: not redis("EXISTS", "page:/p/0"))
            site.answer = lambda request: site.page(request.target)
        return Answer(200, request.target)

    site.ttl, site.answer = 1, answer
    redis("SET", "page:kept", "x")
    assert any("outlasted its TTLs" in warning for warning in warmer("run", warmer.pages(range(30), max_per_second=100))["warnings"])


def test_memory_does_not_grow_with_a_body(warmer, site):
    site.answer = lambda request: site.page(request.target)._replace(body=b"x" * (80 << 20))
    outcome = warmer("run", warmer.pages([1]), wrapper=["python3", "-c", PEAK])
    assert outcome.counts("bytes") == (80 << 20,)
    assert is_sanitized() or int(outcome.stderr.split()[-1]) < 32 * 1024


def test_the_flag_for_keys_slows_requests_and_a_stop_tells_of_keys_that_it_did_not_spread(warmer, site):
    job = warmer.start("run", warmer.pages(range(1000), max_per_second=5000), "--max-keys-per-second", 20)
    wait_for(lambda: len(site.requests) >= 10)
    job.process.terminate()
    report = job.finish(143)
    assert len(site.requests) <= 20 * report["seconds"] + 5
    assert any("may expire together" in warning for warning in report["warnings"])
