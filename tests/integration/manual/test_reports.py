"""--junit, --metrics, --log-format json and --termination-log."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support.harness import make_items, tier
from support.servers import free_port

ODD = 'a<b>&"c\'\\ ]]> \n\x1b[31m 漢字 \uffff'
FILES = ["--junit", "junit.xml", "--metrics", "m.prom", "--termination-log", "message", "--log-format", "json"]


def outputs(preheat, report):
    """Parses every form, and returns the JUnit cases, the metrics and the termination message."""
    for line in report.stderr.splitlines():
        assert {"time", "level", "message"} <= set(json.loads(line))
    suite = ElementTree.parse(preheat.directory / "junit.xml").getroot()[0]
    cases = {case.get("name"): case[0].tag for case in suite}
    assert int(suite.get("failures")) == list(cases.values()).count("failure") and int(suite.get("tests")) == len(suite)
    assert ("failure" in cases.values()) == (report.code != 0)
    assert not list(preheat.directory.glob("*.tmp"))
    return cases, (preheat.directory / "m.prom").read_text(), (preheat.directory / "message").read_text()


def test_a_good_run_with_odd_names(preheat, db):
    make_items(db, 10)
    plan = preheat.plan(tier(name=ODD), name=ODD, rollout=[50, 100])
    report = preheat("run", plan, *FILES)
    cases, metrics, message = outputs(preheat, report)
    assert report["tiers"][0]["name"] == ODD and message.startswith("ok (exit 0)") and "10 keys" in message
    assert list(cases) == [r"""tier a<b>&"c'\ ]]> \n\x1b[31m 漢字 \xef\xbf\xbf""", "gate before step 1",
                           "gate before step 2", "gate at the end", "preheat run"]
    label = ODD.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    assert f'preheat_tier_keys{{command="run",plan="{label}",tier="{label}",outcome="written"}} 10\n' in metrics
    assert "\x1b" not in preheat("run", plan, text=True).stdout


def test_a_blocked_gate_is_its_own_red_case(preheat, db):
    make_items(db, 10)
    report = preheat("run", preheat.plan(gate={"on_no_traffic": "fail", "window": "50ms"}), *FILES, expect=3)
    cases, metrics, message = outputs(preheat, report)
    assert (cases["gate before step 1"], cases["tier items"]) == ("failure", "skipped")
    assert 'preheat_gate_passed{command="run",plan="plan",gate="1"} 0' in metrics
    assert message.startswith("blocked (exit 3)") and "no traffic" in message


def test_an_odd_key_fails_its_own_tier(preheat, db):
    make_items(db, 1)
    plan = preheat.plan(tier(), tier(name="odd", key=ODD + "{id}"))
    preheat("run", plan, "--tier", "items")
    cases = outputs(preheat, preheat("verify", plan, *FILES, expect=3))[0]
    assert (cases["tier items"], cases["tier odd"]) == ("system-out", "failure")


@pytest.mark.parametrize("arguments, code", [(["plan.yaml", "--redis", "redis://127.0.0.1:{}"], 4), (["none.yaml"], 2), ([], 2)])
def test_every_form_is_written_when_the_run_never_starts(preheat, arguments, code):
    preheat.plan()
    report = preheat("run", *(a.format(free_port()) for a in arguments), *FILES, expect=code)
    _, metrics, message = outputs(preheat, report)
    assert f'"}} {code}\n' in metrics and report["error"] in message


def test_a_report_that_cannot_be_written_is_a_failure(preheat, db):
    make_items(db, 1)
    assert "cannot write no/m.prom" in preheat("run", preheat.plan(), "--metrics", "no/m.prom", expect=1)["error"]


@pytest.mark.parametrize("option", ["--html", "--junit", "--metrics", "--termination-log"])
@pytest.mark.parametrize("path, cause", [("no/report", "No such file"), (".", "Is a directory")])
def test_a_file_that_cannot_be_written_is_refused_before_the_work(preheat, db, redis, option, path, cause):
    make_items(db, 1)
    outcome = preheat("run", preheat.plan(), option, path, expect=1)
    assert f"cannot write {path}: {cause}" in outcome["error"] and outcome.stderr.count("cannot write") == 1
    assert redis.keys() == []


def test_a_file_that_fails_only_when_it_is_written_fails_the_job(preheat, db):
    make_items(db, 1)
    outcome = preheat("run", preheat.plan(), "--html", "/dev/full", "--termination-log", "last", expect=1)
    assert "cannot write /dev/full" in outcome["error"] and outcome.counts("written") == (1,)
    assert (preheat.directory / "last").read_text().startswith("failed (exit 1)")


def test_metrics_replace_the_file_whole(preheat, db):
    make_items(db, 1)
    preheat.write("m.prom", "old")
    with open(preheat.directory / "m.prom") as reader:
        preheat("run", preheat.plan(), "--metrics", "m.prom")
        assert reader.read() == "old"


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
@pytest.mark.parametrize("command", ["check", "preview", "run", "verify"])
def test_promtool_accepts_the_metrics(preheat, db, command):
    make_items(db, 10)
    preheat(command, preheat.plan(tier(name=ODD), tier(), rollout=[50, 100]), "--metrics", "m.prom", expect=None)
    with open(preheat.directory / "m.prom") as metrics:
        subprocess.run(["promtool", "check", "metrics"], stdin=metrics, check=True)
