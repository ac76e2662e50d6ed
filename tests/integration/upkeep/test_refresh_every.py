"""refresh --every outlives faults in its lists and rows."""

import json
import re

import pytest
from support.harness import item_keys, make_items, tier
from support.servers import wait_for


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 300)


def put_list(preheat, ids):
    path = preheat.directory / preheat.ids(ids, "next.txt")["file"]
    path.rename(preheat.directory / "ids.txt")


def exit_code_of_last_pass(preheat):
    return int(re.search(r"^preheat_\w*exit_code\S* (\d+)", (preheat.directory / "m").read_text(), re.M)[1])


def start(preheat, redis):
    plan = preheat.plan(tier(hot_keys=preheat.ids(range(1, 21))), write={"max_value_size": 1000})
    job = preheat.start("refresh", plan, "--every", "20ms", "--metrics", "m")
    wait_for(lambda: len(redis.keys()) == 20 and (preheat.directory / "m").exists())
    return job


@pytest.mark.parametrize("harm, cause", [(lambda preheat: put_list(preheat, [30, "junk"]), "ids.txt:2"),
                                         (lambda preheat: (preheat.directory / "ids.txt").unlink(), "cannot open"),
                                         (lambda preheat: put_list(preheat, []), "empty")])
def test_a_bad_list_gives_way_to_the_last_good_one(preheat, redis, harm, cause):
    job = start(preheat, redis)
    harm(preheat)
    job.await_log("used the last good list", 2)
    assert cause in job.log and exit_code_of_last_pass(preheat) == 2
    redis("DEL", *item_keys(range(1, 21)))
    wait_for(lambda: redis.keys() == item_keys(range(1, 21)))
    put_list(preheat, range(1, 26))
    wait_for(lambda: redis.keys() == item_keys(range(1, 26)) and exit_code_of_last_pass(preheat) == 0)


def test_an_oversize_row_fails_the_pass_but_the_keys_after_it_stay_warm(preheat, db, redis):
    job = start(preheat, redis)
    db("UPDATE items SET name = repeat('x', 2000) WHERE id = 1")
    redis("DEL", *item_keys(range(1, 21)))
    job.await_log("1 bad row, and write.max_bad_rows is 0", 2)
    assert '"item:1"' in job.log and exit_code_of_last_pass(preheat) == 1
    assert redis.keys() == item_keys(range(2, 21))
    db("UPDATE items SET name = 'small' WHERE id = 1")
    wait_for(lambda: len(redis.keys()) == 20 and exit_code_of_last_pass(preheat) == 0)


@pytest.mark.parametrize("hot_keys, size, code", [([1, "junk"], 1000, 2), (None, 1000, 2), ([1], 5, 1)])
def test_the_first_pass_still_exits(preheat, hot_keys, size, code):
    listed = tier(hot_keys=preheat.ids(hot_keys) if hot_keys else {"file": "absent.txt"})
    preheat("refresh", preheat.plan(listed, write={"max_value_size": size}), "--every", "20ms", expect=code)


def test_the_log_goes_on_after_200_warnings(preheat, redis):
    tiers = [tier(name=f"t{n}", key=f"t{n}:{{id}}", query="SELECT * FROM items WHERE id <= 20") for n in range(11)]
    job = preheat.start("refresh", preheat.plan(*tiers, write={"max_value_size": 5, "max_bad_rows": 20}), "--every", "20ms", "--verbose")
    job.await_log("pass 3:")
    job.process.terminate()
    report = job.finish(None)
    assert report.stderr.count("bad row for key") == 220 and len(report["warnings"]) == 200


def test_a_migration_in_the_middle_of_a_pass_costs_only_that_pass(preheat, db, redis):
    plan = preheat.plan(tier(hot_keys=preheat.ids(range(1, 301)), query="SELECT * FROM items WHERE id = ANY($1)"),
                        postgres={"max_rows_per_second": 300}, write={"compare": "off"})
    job = preheat.start("refresh", plan, "--every", "20ms", "--metrics", "m")
    wait_for(lambda: (preheat.directory / "m").exists())
    redis("DEL", *item_keys(range(1, 301)))
    wait_for(lambda: len(redis.keys()) > 0)
    db("ALTER TABLE items ADD COLUMN colour text DEFAULT 'red'")
    job.await_log("the query's columns changed while the job ran; trying again")
    wait_for(lambda: len(redis.keys()) == 300 and exit_code_of_last_pass(preheat) == 0)
    assert json.loads(redis("GET", "item:300"))["colour"] == "red"
