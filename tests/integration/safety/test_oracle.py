"""Seeded random plans go through run, refresh and purge, and are judged by support/oracle.py.

PREHEAT_TEST_PLAN_SEEDS=2000 tests/run -k random_plans runs more seeds.
"""

import os
import time

import pytest
from support import oracle
from support.harness import Preheat, make_items, tier
from support.random_plans import Trial, things
from support.servers import Redis
from support.topologies import Cluster

SEEDS = int(os.environ.get("PREHEAT_TEST_PLAN_SEEDS", 60))


@pytest.fixture(scope="module")
def shared_db(postgres):
    with things(postgres, "random_plans") as db:
        yield db


@pytest.fixture(scope="module")
def shared_redis():
    with Redis() as server:
        yield server


def try_plan(seed, directory, db, servers):
    preheat = Preheat(directory, servers.url, db.url)
    try:
        trial = Trial(seed, preheat, db, servers)
        trial.run()
        trial.refresh()
        trial.purge()
    finally:
        preheat.close()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_plans(tmp_path, shared_db, shared_redis, seed):
    try_plan(seed, tmp_path, shared_db, shared_redis)


def test_random_plans_in_a_cluster(tmp_path, shared_db, own):
    cluster = own(Cluster())
    for seed in range(SEEDS, SEEDS + SEEDS // 20):
        print("seed", seed)
        try_plan(seed, tmp_path, shared_db, cluster)


@pytest.mark.parametrize("harm, fault", [
    (["DEL", "item:2"], "absent"), (["SETEX", "item:9", 3600, "x"], "unexpected"), (["PERSIST", "item:2"], "without a TTL"),
    (["SETEX", "item:2", 3600, '{"id": 2}'], "different"), (["EXPIRE", "item:2", 3000], "mistimed"),
    (["EXPIRE", "item:2", 3970], "mistimed")])
def test_the_oracle_sees_each_kind_of_fault(db, redis, harm, fault):
    make_items(db, 2)
    model, since = oracle.Model({"ttl": {"base": "1h"}, "tiers": [tier()]}, db), time.time()
    for i in (1, 2):
        redis("SETEX", f"item:{i}", 3600, f'{{"name": "item {i}", "id": {i}}}')
    oracle.assert_holds(model.keys, oracle.read(redis), since)
    redis(*harm)
    with pytest.raises(AssertionError, match=f"(?s)^1 keys are wrong.*{harm[1]}' is {fault}"):
        oracle.assert_holds(model.keys, oracle.read(redis), since)
