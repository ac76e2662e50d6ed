"""Random plans with no safety setting, on a nearly full Redis that holds what PostgreSQL cannot give back.

PREHEAT_TEST_BYSTANDER_SEEDS=1000 tests/run -k bystanders runs more seeds.
"""

import contextlib
import os
import time

import pytest
from support import oracle
from support.harness import Preheat
from support.random_plans import Trial, things
from support.servers import Postgres, Redis, wait_for

SEEDS = int(os.environ.get("PREHEAT_TEST_BYSTANDER_SEEDS", 8))
POLICIES = ["noeviction", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl", "allkeys-lru", "allkeys-lfu",
            "allkeys-random"]
BYSTANDERS = """
for i = 1, ARGV[1] do redis.call('SETEX', 'session:' .. redis.sha1hex(i), 900 + i, string.rep('s', 200)) end
for i = 1, 200 do redis.call('RPUSH', 'jobs:mail', 'job ' .. i) end
for i = 1, 20 do redis.call('SETEX', 'lock:order:' .. i, 600, 'token') redis.call('SET', 'stock:' .. i, i) end
"""


@pytest.fixture(scope="module")
def servers():
    with Postgres("wal_level=logical") as postgres, things(postgres, "bystanders") as db, Redis() as redis:
        db("ALTER TABLE things REPLICA IDENTITY FULL; ALTER TABLE singles REPLICA IDENTITY FULL")
        db("CREATE PUBLICATION preheat FOR ALL TABLES")
        yield db, redis


class Crowded(Trial):
    def __init__(self, seed, preheat, db, redis):
        super().__init__(seed, preheat, db, redis)
        chance = self.chance
        self.plan = {"ttl": self.plan["ttl"], "tiers": self.plan["tiers"]}
        preheat.plan(**self.plan)
        db("UPDATE things SET label = label || repeat('x', %s)", chance.choice([0, 300, 3000, 8000]))
        self.model = self.new_model()
        redis("CONFIG", "SET", "maxmemory-policy", POLICIES[seed % len(POLICIES)])
        # Some counts leave the table of keys about to double.
        redis("EVAL", BYSTANDERS, 0, chance.choice([100, 980, 2000, 4030]))
        if chance.random() < 0.3:  # a guest's cart: it fits a tier, and has neither a row nor a TTL
            redis("SET", self.families[0].key.format(region="eu", id=10 ** 15), '{"id": 0, "label": "a guest"}')
        self.bystanders = oracle.read(redis)
        self.since = time.time()

    @contextlib.contextmanager
    def nearly_full(self):
        redis = self.servers
        redis("CONFIG", "RESETSTAT")
        redis("CONFIG", "SET", "maxmemory", redis.client.info()["used_memory"] + self.chance.choice([700, 900, 1500, 3000, 6000]) * 1024)
        try:
            yield
        finally:
            redis("CONFIG", "SET", "maxmemory", 0)
        assert redis.client.info()["evicted_keys"] == 0 and "errorstat_OOM" not in redis.client.info("errorstats")

    def job(self, *arguments):
        """Whether it ended well. It may only be stopped otherwise, and must leave every bystander as it was."""
        ready = self.preheat.directory / "ready"
        with self.nearly_full():
            job = self.preheat.start(*arguments, self.file, *(["--ready-file", ready] if arguments == ("follow",) else []))
            wait_for(lambda: ready.exists() or job.process.poll() is not None)
            was_ready = ready.exists()
            if was_ready:
                job.process.terminate()
            report = job.finish(None)
        print(*arguments, report.code, report["error"])
        assert report.code in ((0, 143) if was_ready else (0, 3)), report.stderr
        held = oracle.read(self.servers)
        oracle.assert_holds(self.bystanders, {key: held[key] for key in self.bystanders.keys() & held.keys()}, self.since)
        self.held = {key: value for key, value in held.items() if key not in self.bystanders}
        # A follow that has run before goes on without the keys that do not fit, and says so.
        return report.code != 3 and not any("do not fit" in warning for warning in report["warnings"])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_bystanders_outlast_every_command_that_writes(tmp_path, own, servers, seed):
    db, redis = servers
    trial = Crowded(seed, own(contextlib.closing(Preheat(tmp_path, redis.url, db.url))), db, redis)
    warming = [("run",), ("run", "--resume"), ("refresh",), ("refresh", "--changed"), ("follow",)]
    for arguments in trial.chance.sample(warming, len(warming)):
        if trial.job(*arguments):
            oracle.assert_holds(trial.model.keys, trial.held, trial.since)
        for names in trial.chance.sample(list(trial.model.units.values()), len(trial.model.units) // trial.chance.choice([1, 4])):
            redis("DEL", *names)
    if any("hot_keys" in tier for tier in trial.plan["tiers"]) and trial.chance.random() < 0.25:
        trial.job("drill", "--scenario", "cold-start", "--duration", "50ms", "--clients", 4)
    before = oracle.read(redis).keys() - trial.bystanders.keys()
    assert trial.job("purge", "--outside", "--yes") and trial.held.keys() == before
    assert trial.job("respread", "--yes", "--match", "[pqr0-9]*") and trial.held.keys() == before
    assert trial.job("purge", "--yes", "--max-keys-per-second", 10_000_000) and trial.held == {}
