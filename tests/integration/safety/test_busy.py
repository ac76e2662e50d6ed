"""A stepped run on a cache that an application reads, fills and deletes from all the time.

PREHEAT_TEST_BUSY_ROWS=1000000 tests/run -k busy_cache runs it at full size.
"""

import os
import random
import re
import threading
import time

import pytest
from support import oracle
from support.harness import Background, make_items, tier
from support.interceptor import Interceptor

ROWS = int(os.environ.get("PREHEAT_TEST_BUSY_ROWS", 20000))
HOT = f"SELECT id FROM items WHERE id <= {ROWS // 2} ORDER BY id"
REST = f"SELECT * FROM items WHERE id > {ROWS // 2} ORDER BY id"


class Application:
    """Cache-aside on one thread, so that it has no race of its own and any stale key is preheat's."""

    def __init__(self, db, redis):
        self.db, self.redis, self.chance = db, redis.client, random.Random(1)
        self.lock, self.has_raced = threading.Lock(), False

    def race(self, request):
        """Changes the rows of the first writes that are on their way to Redis."""
        with self.lock:
            ids = [] if self.has_raced else [int(i) for i in re.findall(rb"item:(\d+)\r", request)][:3]
            for i in ids:
                self.db("UPDATE items SET name = name || '+' WHERE id = %s", i)
                self.redis.delete(f"item:{i}")
                self.has_raced = True

    def ids(self, count):
        return self.chance.sample(range(1, ROWS + 1), count)

    def __call__(self):
        with self.lock:
            self.serve()

    def serve(self):
        ids = self.ids(30)
        missed = [i for i, value in zip(ids, self.redis.mget([f"item:{i}" for i in ids])) if value is None]
        fills = self.redis.pipeline(transaction=False)
        for i, value in self.db("SELECT id, row_to_json(items)::text FROM items WHERE id = ANY(%s::bigint[])", missed):
            fills.setex(f"item:{i}", 3600, value)
        fills.execute()
        *updated, removed = changed = self.ids(5)
        self.db("UPDATE items SET name = name || '+' WHERE id = ANY(%s); DELETE FROM items WHERE id = %s", updated, removed)
        self.redis.delete(*(f"item:{i}" for i in changed))


def busy_plan(pause="0s"):
    return {"ttl": {"base": "1h"}, "write": {"recheck": True},
            "tiers": [tier(name="hot", hot_keys={"query": HOT}), tier(name="rest", query=REST)],
            "rollout": [25, {"keys": 50, "pause": pause}, 100],
            "gate": {"min_hit_rate": "70%", "window": "400ms", "min_lookups": 30}}


@pytest.mark.parametrize("stops, arguments", [(False, []), (True, []), (True, ["--resume"])], ids=["whole", "again", "resumed"])
def test_a_run_on_a_busy_cache_finishes_and_leaves_no_stale_key(preheat, db, redis, own, stops, arguments):
    make_items(db, ROWS)
    application, since = Application(db, redis), time.time()
    with Background(application, 0.02):
        if stops:
            job = preheat.start("run", preheat.plan(**busy_plan(pause="10m")))
            job.await_log("pausing")
            job.process.terminate()
            assert 0 < job.finish(143)["totals"]["pending"]
        report = preheat("run", preheat.plan(**busy_plan()), *arguments,
                         "--redis", own(Interceptor(redis, b"SETEX", application.race)).url)
    assert report["final_gate"]["verdict"] == "pass" and report["final_gate"]["hit_rate"] >= 0.7
    assert report["totals"]["invalidated"] > 0, "the application never raced the run"
    # A key may be absent only if its row was changed: the application or recheck has then deleted it.
    changed = [b"item:%d" % i for (i,) in db("SELECT id FROM items WHERE name LIKE '%+'")]
    oracle.assert_holds(oracle.Model(busy_plan(), db).keys, oracle.read(redis), since, may_lack=changed)
