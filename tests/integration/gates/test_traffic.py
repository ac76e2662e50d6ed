"""Traffic steps and their hooks."""

import pytest
from support.harness import item_keys, make_items, reading

ROLLOUT = [100, {"traffic": "5%"}, {"traffic": "100%"}]
GATE = {"window": "150ms", "min_lookups": 10, "min_hit_rate": "90%"}
HOOKS = {"traffic": ["./hook", "shift; $(x)"], "abort": ["sh", "hook", "abort"]}


@pytest.fixture
def calls(preheat, db):
    make_items(db, 20)
    preheat.write("hook", '#!/bin/sh\necho "$1 $PREHEAT_TRAFFIC_PERCENT" | tee -a calls\n[ "$1" = abort ] || eval "$THEN"\n')
    (preheat.directory / "hook").chmod(0o755)
    log = preheat.directory / "calls"
    return lambda: log.read_text().splitlines() if log.exists() else []


def test_traffic_widens_while_the_gate_passes(preheat, redis, calls):
    with reading(redis, item_keys(range(1, 21))):
        report = preheat("run", preheat.plan(rollout=ROLLOUT, gate=GATE, hooks=HOOKS))
    assert calls() == ["shift; $(x) 5", "shift; $(x) 100"] and "hooks.traffic: shift; $(x) 5" in report.stderr
    assert [step.get("traffic_percent") for step in report["steps"]] == [None, 5, 100]


def test_silence_after_a_traffic_step_aborts(preheat, calls):
    report = preheat("run", preheat.plan(rollout=ROLLOUT, gate=GATE, hooks=HOOKS), expect=3)
    assert "blocked before step 3: no traffic" in report["error"] and calls() == ["shift; $(x) 5", "abort 5"]


def test_no_abort_before_a_traffic_step_began(preheat, redis, calls):
    with reading(redis, ["other"] * 20):
        preheat("run", preheat.plan(rollout=ROLLOUT, gate=GATE, hooks=HOOKS), expect=3)
    assert calls() == []


@pytest.mark.parametrize("then, message", [("exit 7", "exited with 7"), ("sleep 100", "did not end within hooks.timeout")])
def test_a_failed_hook_exits_1_and_aborts(preheat, calls, then, message):
    report = preheat("run", preheat.plan(rollout=ROLLOUT, hooks={**HOOKS, "timeout": "1s"}), env={"THEN": then}, expect=1)
    assert message in report["error"] and calls()[-1] == "abort 5"


def test_a_signal_ends_the_hook_and_aborts(preheat, calls):
    job = preheat.start("run", preheat.plan(rollout=ROLLOUT, hooks=HOOKS), env={"THEN": "sleep 1000"})
    job.await_log("hooks.traffic:")
    job.process.terminate()
    job.finish(143)
    assert calls()[-1] == "abort 5"


def test_a_signal_does_not_cut_the_abort_hook_short(preheat, calls):
    hooks = {"traffic": ["false"], "abort": ["sh", "-c", "echo began; sleep 2.5; echo ended"]}
    job = preheat.start("run", preheat.plan(rollout=ROLLOUT, hooks=hooks))
    job.await_log("began")
    job.process.terminate()
    assert "ended" in job.finish(1).stderr


@pytest.mark.parametrize("hooks, arguments, message", [
    ({"traffic": ["./absent"]}, [], "not an executable"), ({"traffic": ["true"], "abort": ["echo hi"]}, [], "not an executable"),
    ({"traffic": "./hook"}, [], "expected a list"), ({}, [], "needs hooks.traffic"), (HOOKS, ["--tier", "items"], "traffic steps"),
])
def test_a_rollout_that_could_not_finish_is_refused(preheat, redis, calls, hooks, arguments, message):
    assert message in preheat("run", preheat.plan(rollout=ROLLOUT, hooks=hooks), *arguments, expect=2)["error"]
    assert redis.keys() == []
