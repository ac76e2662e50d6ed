"""A run that outlasts its TTLs says so, beforehand and afterwards."""

from support.harness import make_items, tier

BRIEF = {"base": "1s", "jitter": 0}


def test_keys_that_expired_during_the_run_are_counted(preheat, db, redis):
    make_items(db, 150)
    plan = preheat.plan(tier(name="lasting", key="lasting:{id}", hot_keys=list(range(1, 11))), tier(ttl=BRIEF),
                        redis={"max_keys_per_second": 100})
    report = preheat("run", plan, "--metrics", "run.prom")
    gone = 160 - len(redis.keys())
    expired = report["totals"]["expired"]
    assert 40 <= expired <= gone + 2 and expired < 150
    assert [each["expired"] for each in report["tiers"]] == [0, expired]
    foretold, counted = report["warnings"]
    assert "about 50 keys will have expired" in foretold and f"{expired} keys that it wrote expired" in counted
    assert f'tier="items",outcome="expired"}} {expired}\n' in (preheat.directory / "run.prom").read_text()


def test_a_pause_can_outlast_the_ttl_but_markers_do_not_count(preheat, db):
    make_items(db, 10)
    marked = tier(hot_keys=list(range(1, 14)), missing={"value": "none", "ttl": "1s"}, ttl=BRIEF)
    report = preheat("run", preheat.plan(marked, rollout=[{"keys": 100, "pause": "1100ms"}]))
    assert report.counts("written", "markers", "expired") == (10, 3, 10) and len(report["warnings"]) == 1


def test_the_rate_limit_foretells_it(preheat, db):
    make_items(db, 300)
    limit = {"max_keys_per_second": 60}
    plan = preheat.plan(ttl={"base": "3s", "jitter": 0}, redis=limit)
    assert "about 120 keys will have expired" in preheat("preview", plan)["warnings"][0]
    job = preheat.start("run", plan)
    job.await_log("about 120 keys will have expired")
    assert job.process.poll() is None
    assert preheat("preview", preheat.plan(file="long.yaml", ttl={"base": "6s"}, redis=limit))["warnings"] == []
