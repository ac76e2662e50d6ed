"""Input past the limits is refused in bounded memory, and input just within them is read."""

import resource
import shutil
from pathlib import Path

import pytest
from support.harness import BINARY, tier

KIB, MIB = 1 << 10, 1 << 20
# ASan reserves terabytes of address space at its start.
IS_SANITIZED = b"__asan_init" in Path(shutil.which(BINARY)).read_bytes()
HEAD = "ttl: {base: 1h}\ntiers:\n- name: a\n  key: a:{id}\n  query: SELECT id FROM a WHERE id = ANY($1)\n  hot_keys: "
PLAN = HEAD + "[1]\n"


def cap_memory():
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))


@pytest.fixture
def check(offline):
    return lambda plan, expect: offline("check", plan, expect=expect, preexec_fn=cap_memory)


def padded(size):
    return PLAN + "#" * (size - len(PLAN))


def nested(depth):
    """The plan's own map is the first level."""
    return PLAN + "x-deep: " + "[" * (depth - 1) + "]" * (depth - 1)


def bomb(first, repeat, levels=12):
    return PLAN + f"x-0: &l0 {first}\n" + "".join(
        f"x-{n}: &l{n} {repeat % ', '.join([f'*l{n - 1}'] * 9)}\n" for n in range(1, levels))


def alias_chain(links):
    """Each link is one level deep as it is written, and deeper with its alias written out."""
    return PLAN + "x-chain:\n- &l0 {a: 1}\n" + "".join(f"- &l{n} [*l{n - 1}]\n" for n in range(1, links))


def nested_merges(depth, count):
    """Few aliases, but each level copies the whole map."""
    wide = ", ".join(f"k{n}: 1" for n in range(990))
    return PLAN + f"x-wide: &wide {{{wide}}}\nx-copies:\n" + ("- " + "{<<: " * depth + "*wide" + "}" * depth + "\n") * count


PAST = {
    "size": (lambda: padded(8 * MIB + 1), "over 8 MiB"),
    "depth": (lambda: nested(33), "deeper than 32"),
    "great depth": (lambda: nested(MIB), "deeper than 32"),
    "block depth": (lambda: PLAN + "x-deep:\n" + "- " * MIB, "deeper than 32"),
    "list bomb": (lambda: bomb("[a]", "[%s]"), "aliases written out"),
    "merge bomb": (lambda: bomb("{a: 1}", "{<<: [%s]}"), "aliases written out"),
    "nested merges": (lambda: nested_merges(29, 950), "aliases written out"),
    "text bomb": (lambda: bomb("x" * MIB, "[%s]", levels=4), "aliases written out"),
    "alias chain": (lambda: alias_chain(100_000), "aliases written out"),
    "alias cycle": (lambda: PLAN + "x-loop: &a [*a]", "no finished anchor"),
    "values": (lambda: HEAD + "[" + "1," * 4_000_000 + "]", "over 2,000,000 values"),
    "keys": (lambda: PLAN + "".join(f"x-{n}: 1\n" for n in range(1000)), "at most 1,000 keys"),
}
WITHIN = {
    "size": (lambda: padded(8 * MIB), 1),
    "depth": (lambda: nested(32), 1),
    "one value": (lambda: PLAN + "x-long: " + "x" * (8 * MIB - KIB), 1),
    "values": (lambda: HEAD + "[" + "123," * 1_999_900 + "]", 1_999_900),
    "maps": (lambda: HEAD + "[" + "{id: 1}," * 666_000 + "]", 666_000),
    "anchors": (lambda: HEAD + "[" + "".join(f"&{n:x} 1," for n in range(900_000)) + "]", 900_000),
    "variables": (lambda: HEAD + "\n  - " + "${A:-1}" * 1_100_000, 1),
}


@pytest.mark.parametrize("case", PAST)
def test_a_plan_past_a_limit_is_refused(offline, check, case):
    make, message = PAST[case]
    assert message in check(offline.write("plan.yaml", make()), expect=2)["error"]


@pytest.mark.parametrize("case", WITHIN)
def test_a_plan_just_within_the_limits_is_read(offline, check, case):
    make, entries = WITHIN[case]
    assert check(offline.write("plan.yaml", make()), expect=0)["plans"][0]["entries"] == entries


@pytest.mark.parametrize("name, header", [("ids.txt", ""), ("ids.csv", "id\n")])
def test_a_list_line_has_at_most_64_kib(offline, check, name, header):
    def plan(length):
        return offline.plan(tier(hot_keys={"file": offline.write(name, header + "1" * length + "\n")}))

    check(plan(64 * KIB), expect=0)
    assert "longer than 64" in check(plan(64 * KIB + 1), expect=2)["error"]


def test_a_quoted_cell_over_many_lines_has_the_same_limit(offline, check):
    def plan(lines):
        return offline.plan(tier(hot_keys={"file": offline.write("ids.csv", 'id,note\n1,"' + "1234567\n" * lines + '"\n')}))

    check(plan(8 * KIB - 1), expect=0)
    assert "ids.csv:2: a quote is not closed" in check(plan(8 * KIB), expect=2)["error"]


def test_endless_files_are_refused(offline, check):
    assert "over 8 MiB" in check("/dev/zero", expect=2)["error"]
    assert "longer than 64" in check(offline.plan(tier(hot_keys={"file": "/dev/zero"})), expect=2)["error"]
