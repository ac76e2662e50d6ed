"""`follow` makes Redis equal to PostgreSQL, whatever happens to it and to the servers while rows change.

PREHEAT_TEST_FOLLOW_SEEDS=300 tests/run -k random_changes runs more seeds.
"""

import contextlib
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.changing_shop import IDS, TTL, ChangingShop, tiers
from support.harness import Preheat
from support.servers import Postgres, wait_for

SLOTS = ["temporary", "named"]
PATIENCE = 30
DROP_LOCKS = "for _, key in ipairs(redis.call('KEYS', 'preheat:lock:*')) do redis.call('DEL', key) end"


@pytest.fixture(scope="module")
def server():
    """Only a session that asks for it waits for a synchronous standby, and there is none."""
    with Postgres("wal_level=logical", "synchronous_standby_names=absent", "synchronous_commit=local",
                  "shared_buffers=16MB") as postgres:
        yield postgres


class Trial:
    """A shop with `follow` beside it. Each fault lasts for some of the shop's work."""

    def __init__(self, server, redis, preheat, slot, seed, **plan):
        self.server, self.redis, self.preheat, self.rng = server, redis, preheat, random.Random(seed)
        self.db = server.admin
        self.db("DROP PUBLICATION IF EXISTS preheat; DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        self.shop = ChangingShop(self.db, redis, self.rng)
        follow = {"delete_again": "20ms", **({"slot": "preheat_shop"} if slot == "named" else {})}
        self.plan = {"ttl": {"base": TTL}, "follow": follow, "tiers": tiers(), **plan}
        self.file = preheat.plan(**self.plan)
        self.db(preheat("follow", self.file, "--setup", text=True).stdout)
        self.ready = preheat.directory / "ready"
        self.start()

    def start(self):
        self.ready.unlink(missing_ok=True)
        self.job = self.preheat.start("follow", self.file, "--ready-file", self.ready)

    def await_ready(self):
        wait_for(lambda: self.ready.exists() or self.job.process.poll() is not None, PATIENCE)
        assert self.job.process.poll() is None, self.job.log

    def work(self):
        self.shop.work(self.rng.randrange(5, 40))

    def settle(self):
        self.shop.commit()
        self.await_ready()
        self.shop.assert_cached(self.plan, PATIENCE)

    def sigkill(self):
        self.job.process.kill()
        self.job.finish(expect=-signal.SIGKILL)

    def kill_follow(self):
        """The first successor may die too, at some point of its start."""
        for _ in range(self.rng.choice([1, 1, 2])):
            self.sigkill()
            self.work()
            self.redis("EVAL", DROP_LOCKS, 0)
            self.start()
            self.work()
        self.shop.commit()  # A slot is not made until the open transactions have ended.
        self.await_ready()

    def cut_postgres(self):
        kinds = self.rng.choice([["walsender"], ["client backend"], ["walsender", "client backend"]])
        self.db("SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE application_name = 'preheat' AND backend_type = ANY(%s)", kinds)

    def cut_redis(self):
        self.redis("CLIENT", "KILL", "TYPE", "normal")

    def restart_postgres(self):
        self.server.stop_signal = self.rng.choice([signal.SIGQUIT, signal.SIGINT])
        self.server.signal(self.server.stop_signal)
        self.server.process.wait(PATIENCE)  # A clean shutdown waits for follow to confirm what was sent.
        self.shop.close()
        self.server.start()

    def restart_redis(self):
        """It comes back empty, or from a snapshot whose values have gone stale."""
        if self.rng.random() < 0.5:
            self.redis.client.pipeline(transaction=False).eval(DROP_LOCKS, 0).save().execute()
            self.work()
        self.redis.stop()
        self.work()
        self.redis.start()
        wait_for(self.redis.client.ping)

    def finish(self):
        """No late write undoes what was right, and a stop leaves it so."""
        self.job.process.terminate()
        outcome = self.job.finish(expect=None)
        assert outcome.code == (0 if outcome["stream"]["state"] in ("ready", "catching_up") else 128 + signal.SIGTERM)
        self.shop.assert_cached(self.plan)

    def close(self):
        print(*(job.log for job in self.preheat.jobs), sep="\n-- the next process --\n")
        self.preheat.close()
        self.shop.close()
        self.db("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
        wait_for(lambda: not self.db("SELECT 1 FROM pg_replication_slots WHERE active"))
        self.db("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT temporary")


@pytest.fixture
def begin(server, redis, tmp_path, own):
    preheat = own(contextlib.closing(Preheat(tmp_path, redis.url, server.admin.url)))
    return lambda slot, seed=0, **plan: own(contextlib.closing(Trial(server, redis, preheat, slot, seed, **plan)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("PREHEAT_TEST_FOLLOW_SEEDS", 2))))
def test_random_changes_reach_redis_through_every_fault(begin, seed):
    trial = begin(SLOTS[seed % 2], seed)
    trial.work()
    trial.shop.commit()
    trial.await_ready()
    faults = [trial.kill_follow, trial.cut_postgres, trial.cut_redis, trial.restart_postgres, trial.restart_redis,
              trial.shop.truncate]
    for fault in trial.rng.sample(faults, len(faults)):
        print(fault.__name__)
        trial.work()
        fault()
        trial.work()
        # Some faults overlap. The others are judged at once, before a later repair can hide what they lost.
        if trial.rng.random() < 0.6:
            trial.settle()
    trial.settle()
    trial.shop.work(80)  # With no gap to repair, the stream alone must carry these.
    trial.settle()
    trial.finish()


def test_the_oracle_notices_a_watch_that_finds_no_key(begin):
    products, *others = tiers()
    blind = {"table": "brands", "query": "SELECT id FROM products WHERE brand_id = ANY($1) AND false"}
    trial = begin("temporary", tiers=[{**products, "watch": [blind]}, *others])
    trial.settle()
    trial.db("UPDATE brands SET name = 'Unseen'")
    trial.db("INSERT INTO stock VALUES (99, 1)")
    wait_for(lambda: trial.redis("EXISTS", "stock:99"))
    with pytest.raises(AssertionError, match=r"b'product:\d+' is different"):
        trial.shop.assert_cached(trial.plan)


def test_a_successor_waits_out_the_lock_of_a_killed_process(begin):
    trial = begin("named")
    trial.settle()
    trial.shop.fill_cache(list(IDS))
    trial.sigkill()
    assert trial.redis.client.keys("preheat:lock:*")
    trial.shop.work(80)
    trial.start()
    trial.settle()
    trial.finish()


@pytest.mark.parametrize("slot, is_killed", [("temporary", False), ("named", False), ("temporary", True), ("named", True)])
def test_a_commit_that_is_decoded_before_it_is_visible(begin, own, slot, is_killed):
    trial = begin(slot)
    db, writer = trial.db, own(contextlib.closing(trial.server.database("postgres")))
    trial.settle()
    trial.shop.fill_cache(list(IDS))
    before = db.value("SELECT pg_current_wal_insert_lsn()")
    commit = ThreadPoolExecutor().submit(writer, "SET synchronous_commit = on; UPDATE products SET price = -1")
    ((waiting,),) = wait_for(lambda: db("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
    committed = db.value("SELECT pg_current_wal_flush_lsn()")
    assert db.value("SELECT %s::pg_lsn > %s", committed, before)
    wait_for(lambda: db("SELECT 1 FROM pg_stat_replication WHERE sent_lsn >= %s", committed))
    if is_killed:
        trial.sigkill()
        trial.redis("EVAL", DROP_LOCKS, 0)
        trial.start()
    # A follower that did not wait would have read the old rows and gone idle long before it had asked this often.
    asked = set()
    wait_for(lambda: asked.update(db("SELECT query_start FROM pg_stat_activity WHERE application_name = 'preheat' "
                                     "AND backend_type = 'client backend'")) or len(asked) > 20, seconds=10, every=0.002)
    assert not db("SELECT 1 FROM products WHERE price = -1")
    db("SELECT pg_cancel_backend(%s)", waiting)
    commit.result(PATIENCE)
    assert db("SELECT 1 FROM products WHERE price = -1")
    trial.settle()
    trial.finish()
