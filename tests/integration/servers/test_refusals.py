"""Redis says no in many ways: which ones are waited out, and which are named at once."""

import pytest
from support.harness import make_items, tier
from support.relay import RedisRelay
from support.servers import wait_for
from support.topologies import Twemproxy

EXEC = b"*1\r\n$4\r\nEXEC\r\n"


def test_an_exec_that_is_refused_for_want_of_replicas_is_tried_again(preheat, db, redis, own):
    def lose_replicas_before_exec(data, server):
        queued, _, rest = data.partition(EXEC)
        server.sendall(queued)
        commands = queued[queued.rindex(b"MULTI"):].count(b"\r\n*")
        wait_for(lambda: any(int(client["multi"]) == commands for client in redis.client.client_list()))
        redis.client.config_set("min-replicas-to-write", 1)
        server.sendall(EXEC + rest)
        return True

    make_items(db, 3)
    relay = own(RedisRelay(redis, EXEC, lose_replicas_before_exec))
    job = preheat.start("run", preheat.plan(tier(value={"format": "hash"})), "--redis", relay.url)
    job.await_log("because of: NOREPLICAS")
    redis.client.config_set("min-replicas-to-write", 0)
    job.finish()
    assert [redis("HGET", f"item:{i}", "name") for i in (1, 2, 3)] == [b"item 1", b"item 2", b"item 3"]


def test_a_script_that_is_refused_for_want_of_replicas_is_tried_again(preheat, db, redis):
    make_items(db, 3)
    redis.client.config_set("min-replicas-to-write", 1)
    job = preheat.start("run", preheat.plan())
    job.await_log("NOREPLICAS")
    redis.client.config_set("min-replicas-to-write", 0)
    job.finish()
    assert len(redis.keys()) == 3


def test_a_redis_that_stays_busy_with_a_script_exits_4(preheat, redis):
    redis.client.config_set("lua-time-limit", 10)
    script = redis.client.connection_pool.make_connection()
    script.send_command("EVAL", "while true do end", 0)
    report = preheat("run", preheat.plan(retry={"timeout": "300ms"}), expect=4)
    assert "BUSY" in report["error"] and "retrying" in report.stderr


@pytest.mark.parametrize("proxy", [False, True])
@pytest.mark.parametrize("limit", ["proto-max-bulk-len", "client-query-buffer-limit"])
def test_a_value_over_a_limit_of_redis_is_named(preheat, db, redis, own, limit, proxy):
    make_items(db, 100)
    db("UPDATE items SET name = repeat('x', CASE id WHEN 50 THEN 12000000 ELSE 1500000 END) WHERE id IN (49, 50)")
    target = own(Twemproxy(1)) if proxy else redis
    server = target.nodes[0] if proxy else redis
    server.client.config_set(limit, "2mb")
    plan = preheat.plan(redis={"proxy": proxy}, retry={"timeout": "5s"}, write={"max_value_size": "20MB", "evict": "allow"})
    report = preheat("run", plan, "--redis", target.url, expect=1)
    assert '"item:50"' in report["error"] and limit in (report["hint"] or ""), report["error"]


def test_one_cut_during_a_large_value_is_an_outage(preheat, db, redis, own):
    make_items(db, 1, 2000000)
    relay = own(RedisRelay(redis, b"xxxx", lambda data, server: False))
    preheat("run", preheat.plan(write={"max_value_size": "20MB"}), "--redis", relay.url)
    assert relay.has_fired and redis("STRLEN", "item:1") > 2000000
