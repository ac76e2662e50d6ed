"""The command line, and plans and key lists as `check` sees them."""

import codecs

import pytest
from support.harness import make_items, tier

HEAD = "ttl: {base: 1h}\ntiers:\n  - name: a\n"
PLAN = HEAD + "    key: 'k:{id}'\n    query: SELECT 1 AS id\n"


@pytest.mark.parametrize("text, message", [
    (PLAN + "rollot: [100%]\n", 'plan.yaml:6:1: unknown field "rollot"\n  hint: did you mean rollout?'),
    (PLAN.replace("'k:{id}'", "!!binary azp7aWR9"), "plan.yaml:4:10: a plan cannot hold a !!binary value"),
    (PLAN + "params: {sale: !env SALE}\n", "plan.yaml:6:16: a plan cannot use this YAML tag"),
    (PLAN.replace("'k:{id}'", "!!null 'k:{id}'"), "got nothing"),
    (PLAN + "params: !!set {a, b}\n", "plan.yaml:6:9: a plan cannot use this YAML tag"),
    (PLAN + "ttl: {base: 2h}\n", 'plan.yaml:6:1: the key "ttl" is repeated'),
    (PLAN.replace("1h", "1h, jitter: 20"), "plan.yaml:1:25: ttl.jitter: 20 could be a share or a duration\n  hint: write 20% or 20s"),
    (PLAN.replace("{base: 1h}", "1h"), "plan.yaml:1:6: ttl: expected a map, got a single value\n  hint: name the field that you mean, as in {base: VALUE}"),
    (PLAN.split("tiers:\n")[1], 'got a list\n  hint: if these are tiers, put the line "tiers:" above them'),
    (PLAN.replace("1h", "soon"), "plan.yaml:1:13: ttl.base: expected a duration"),
    (PLAN.replace("1h", "-5"), "plan.yaml:1:13: ttl.base: expected a duration"),
    (PLAN.replace("1h", "0"), "plan.yaml:1:13: ttl.base: must be at least 1s"),
    (PLAN.replace("1h", "1h, min: 2h"), "plan.yaml:1:22: ttl.min, 2h, is over"),
    (PLAN.replace("1h", "'${NO_SUCH}'"), "ttl.base: the environment variable NO_SUCH is not set"),
    (PLAN.replace("ttl: {base: 1h}\n", ""), "plan.yaml:2:5: ttl.base is required"),
    (PLAN + "rollout: [0.1, 100]\n", "plan.yaml:6:11: rollout[0]: 0.1 could be a share or a percentage\n  hint: write 10%"),
    (PLAN + "rollout: [50%, 10%, 100%]\n", "plan.yaml:6:16: rollout: percentages are cumulative"),
    (PLAN + "rollout: [10%, 50%]\n", "plan.yaml:6:10: rollout: the last key step must be 100%"),
    (PLAN + "gate: {min_hit_rate: 80}\n", "hint: did you mean 80%?"),
    (PLAN + "gate:\n  min_hit_rate:\n", "gate.min_hit_rate: expected a single value, got nothing"),
    (PLAN + "write: {batch: 0}\n", "plan.yaml:6:16: write.batch: must be at least 1"),
    (PLAN + "version: 2\n", "plan.yaml:6:10: version: must be at most 1"),
    (PLAN + "    value: {format: column}\n", "plan.yaml:6:12: value: format column takes column: NAME"),
    (PLAN + "    hot_keys: [1]\n", "plan.yaml:5:12: the query takes 0 parameters, but with hot_keys"),
    (PLAN + "    hot_keys: ids.txt\n", "plan.yaml:6:15: tiers[0].hot_keys: expected a list of entries, {file: PATH}"),
    (PLAN + "    hot_keys: {file: none.txt}\n", "plan.yaml:6:15: cannot open none.txt"),
    (PLAN + PLAN.split("tiers:\n")[1], 'plan.yaml:6:11: two tiers are named "a"'),
    (PLAN + "---\n" + PLAN, "plan.yaml:7:1: a second YAML document"),
    (PLAN.replace("'k:{id}'", "{id}"), "plan.yaml:4:10: tiers[0].key: expected a single value, got a map\n  hint: a value that begins with {"),
    (PLAN.replace("k:{id}", "k:{id"), 'plan.yaml:4:10: tiers[0].key: "k:{id" has an unmatched {'),
    (PLAN.replace("AS id", "AS id; DROP TABLE t"), "plan.yaml:5:12: the query has more than one statement"),
    (PLAN.replace("SELECT 1 AS id", ">\n      SELECT id FROM t -- live\n      WHERE live"), "comment swallows the rest"),
    (PLAN.replace("    key", "\tkey"), "plan.yaml:4:1: found a tab character"),
    (PLAN.replace("name: a", "name: caf\xe9").encode("latin-1"), "plan.yaml:3:"),
    ("", "plan.yaml:1:1: the plan is empty"),
    ("- a\n", "plan.yaml:1:1: expected a plan with tiers, got a list"),
    ("x-a: &a [*a]\n", "plan.yaml:1:10: this alias has no finished anchor"),
])
def test_a_mistake_is_named_with_its_place(offline, text, message):
    assert message in offline("check", offline.write("plan.yaml", text), expect=2).stderr


def test_every_problem_of_every_plan_is_listed(offline):
    offline.write("a.yaml", PLAN.replace("1h", "x") + "gate: {window: y}\nnme: z\n")
    offline.write("b.yaml", PLAN)
    offline.write("c.yaml", PLAN + "write: 1\n")
    report = offline("check", "a.yaml", "b.yaml", "c.yaml", "d.yaml", expect=2)
    assert [plan["failed"] for plan in report["plans"]] == [True, False, True, True]
    assert len(report["problems"]) == 5


@pytest.mark.parametrize("content", [
    codecs.BOM_UTF8 + PLAN.encode(), PLAN.replace("\n", "\r\n"), PLAN.encode("utf-16"), "---\n" + PLAN + "...\n",
    PLAN + "redis: {url: '${UNSET_URL}'}\nparams: {a: '${UNSET_TOO}'}\n",
    "x-t: &t {key: 'k:{id}', query: SELECT 1 AS id, name: other}\n" + HEAD + "    <<: *t\n",
])
def test_plans_as_people_save_them(offline, content):
    assert offline("check", offline.write("plan.yaml", content))["plans"][0]["tiers"] == 1


@pytest.mark.parametrize("name, content, key, message", [
    ("k.txt", "a:1:2\na:1:2:3\n", "a:{x}:{y}", 'k.txt:2: "a:1:2:3" is ambiguous'),
    ("k.txt", "\n7\n", "a:{x}:{y}", 'k.txt:2: "7" is not a whole key'),
    ("k.txt", b"1\ncaf\xe9\n", "a:{x}", r'k.txt:2: "caf\xe9" is not UTF-8'),
    ("k.txt", "1\n".encode("utf-16"), "a:{x}", "k.txt: the file is UTF-16 text: save it as UTF-8, or set encoding: UTF-16"),
    ("k.txt", "1\n" + "9" * 70000, "a:{x}", "k.txt:2: the line is longer than 64.0 KiB"),
    ("k.csv", "1\n2\n", "a:{x}", "k.csv:1: expected a header"),
    ("k.csv", "x,X\n1,2\n", "a:{x}", "k.csv:1: the header has two columns named x"),
    ("k.csv", "x,y\n1,2\n,3\n", "a:{x}:{y}", "k.csv:3: the entry has no value for {x}"),
    ("k.csv", "x\n1,001\n", "a:{x}", "k.csv:2: the row has 2 cells and the header 1"),
    ("k.csv", 'x,n\n1,a\n2,"open\n3,b\n', "a:{x}", "k.csv:3: a quote is not closed"),
], ids=lambda value: str(value)[:20])
def test_a_mistake_in_a_list_is_named_with_its_line(offline, name, content, key, message):
    query = "SELECT $1, $2" if "{y}" in key else "SELECT $1"
    plan = offline.plan(tier(key=key, query=query, hot_keys={"file": offline.write(name, content)}))
    assert message in offline("check", plan, expect=2).stderr


@pytest.mark.parametrize("arguments, message", [
    (["rum", "p"], "did you mean run?"), (["run"], "run takes one plan"), (["run", "a", "b"], "run takes one plan"),
    (["run", "p", "--quite"], "did you mean --quiet?"), (["run", "p", "--sample", "3"], "run does not take --sample"),
    (["run", "p", "--seed", "x"], "--seed: expected a whole number"), (["run", "none.yaml"], "none.yaml: cannot read"),
    (["run", "plan.yaml"], "no Redis address was given"), (["run", "plan.yaml", "--tier", "b"], "its tiers are a"),
])
def test_a_wrong_call_exits_2_with_a_report(offline, arguments, message):
    offline.write("plan.yaml", PLAN)
    report = offline(*arguments, expect=2)
    assert report["status"] == "failed" and message in report.stderr


def test_help_and_version(offline):
    assert "Exit codes" in offline("--help", text=True).stdout
    assert "--dry-run" in offline("run", "--help", text=True).stdout
    assert offline("--version", text=True).stdout.startswith("preheat 2.")
    assert "Usage" in offline(text=True, expect=2).stderr


def test_tags_that_leave_a_value_as_it_is_are_accepted(preheat, redis):
    plan = PLAN.replace("1 AS id", "1 AS id, current_setting('preheat.word') AS word")
    preheat("run", preheat.write("plan.yaml", plan + "params: !!map {word: !!str null}\nwrite: {batch: !!int '5'}\n"))
    assert redis("GET", "k:1") == b'{"id":1,"word":"null"}'


@pytest.mark.parametrize("key", ["item:{id}", "item:{id}:page", "{id}"])
def test_discovers_output_is_a_list_for_a_tier_with_copies(preheat, db, redis, key):
    make_items(db, 10)
    preheat("run", preheat.plan(tier(key=key, hot_keys=[1, 2, 3], copies=3)))
    written = redis.keys()
    found = preheat.write("hot.txt", preheat("discover", text=True).stdout)
    redis("FLUSHALL")
    report = preheat("run", preheat.plan(tier(key=key, hot_keys={"file": found}, copies=3)))
    assert len(written) == 9 and redis.keys() == written and report.counts("written", "duplicate") == (3, 6)
    assert "ids.txt:1" in preheat("run", preheat.plan(tier(key=key, hot_keys=preheat.ids([key.format(id=1) + ":4"]), copies=3)), expect=2).stderr


def test_a_text_id_that_ends_like_a_copy_is_still_that_id(preheat, db, redis):
    db("CREATE TABLE items AS SELECT unnest(ARRAY['a', 'a:1']) AS id")
    preheat("run", preheat.plan(tier(hot_keys=["item:a:1"], copies=2)))
    assert redis.keys() == [b"item:a:1:1", b"item:a:1:2"]


@pytest.mark.parametrize("command", ["run", "refresh"])
def test_a_plan_that_cannot_be_read_gives_only_its_error(offline, command):
    for plan in ("absent.yaml", offline.write("wrong.yaml", PLAN + "rollot: []\n")):
        outcome = offline(command, plan, text=True, expect=2)
        assert outcome.stdout == "" and outcome.stderr.startswith(plan)
