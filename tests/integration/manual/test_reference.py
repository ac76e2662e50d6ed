"""The help, the manual page, the completions, the schema and the docs say what the code does."""

import functools
import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.harness import BINARY, tier

BUILT = Path(BINARY).parent
DOCS = Path(__file__).parents[3] / "docs"
SCHEMA = json.loads((BUILT / "plan.schema.json").read_text())


@functools.cache
def help_of(*command):
    return subprocess.run([BINARY, *command, "--help"], capture_output=True, text=True, check=True).stdout


COMMANDS = re.findall(r"^  ([a-z]+)", help_of().split("\nOptions")[0], re.M)
OPTIONS = {command: set(re.findall(r"^  (--[a-z-]+)", help_of(command), re.M)) for command in COMMANDS}


def fields(schema, path=""):
    """Each field of the schema, by its dotted path."""
    for branch in schema.get("anyOf", [schema]):
        for name, field in branch.get("items", branch).get("properties", {}).items():
            yield path + name, field
            if not (path == "tiers." and name in ("ttl", "write", "refresh", "cache")):
                yield from fields(field, f"{path}{name}.")
        if "anyOf" in branch.get("items", {}):
            yield from fields(branch["items"], path)


def test_the_plan_reference_has_every_field_with_its_default():
    documented = {name: default.strip(" `") for name, default in
                  re.findall(r"^\| `([a-z_0-9.]+)` \|([^|]*)\|[^\n]*\|$", (DOCS / "plan.md").read_text(), re.M)}
    known = dict(fields(SCHEMA))
    sections = {name for name in known if any(other.startswith(name + ".") for other in known)}
    assert set(known) - sections <= set(documented) <= set(known)
    for name, field in known.items():
        if "default" in field:
            assert documented[name] == json.dumps(field["default"]).strip('"'), name


def test_the_command_reference_has_every_command_and_option():
    text = (DOCS / "commands.md").read_text()
    assert set(re.findall(r"^\| `([a-z]+)[ `]", text, re.M)) >= set(COMMANDS)
    assert set(re.findall(r"^\| `(--[a-z-]+)", text, re.M)) == set.union(*OPTIONS.values())
    for option, cell in re.findall(r"^\| `(--[a-z-]+)[^`]*` \| ([^|]+) \|", text, re.M):
        named = set(cell.replace(",", "").split()) & set(COMMANDS)
        documented = set(COMMANDS) - named if cell.startswith("all") else named
        assert documented == {command for command in COMMANDS if option in OPTIONS[command]}, option


def test_the_page_on_reports_has_every_metric():
    table = (DOCS.parent / "lib" / "report" / "metrics.c").read_text()
    documented = set(re.findall(r"`preheat_([a-z_]+)`", (DOCS / "reports.md").read_text()))
    assert documented and documented == set(re.findall(r'"([a-z_]+)",\s+OF_', table))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_takes_exactly_the_options_in_its_help(offline, command):
    for option in set.union(*OPTIONS.values()) - {"--help", "--version"}:
        takes_value = any(re.search(f"{option} [A-Z]", help_of(other)) for other in COMMANDS if option in OPTIONS[other])
        value = {"--shard": "0/2", "--log-format": "text", "--scenario": "outage"}.get(option, "1")
        errors = offline(command, option, *[value] * takes_value, "a", "b", text=True, expect=2).stderr
        assert ("does not take" not in errors) == (option in OPTIONS[command]), option


def test_the_help_and_the_manual_page_group_the_commands_alike():
    groups = re.findall(r"^(.+):\n((?:  [a-z].*\n)+)", help_of().split("\nOptions")[0], re.M)
    in_help = {heading.upper(): re.findall(r"^  ([a-z]+)", rows, re.M) for heading, rows in groups}
    sections = (BUILT / "preheat.1").read_text().split("\n.SH ")
    in_manual = {section.split("\n")[0]: re.findall(r"^\.SS (\w+)", section, re.M) for section in sections if ".SS" in section}
    assert len(in_help) > 1 and in_help == in_manual
    assert sum(in_help.values(), []) == COMMANDS


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in re.findall(r"^#+ (.+)", prose(page), re.M)}


def test_every_link_resolves_and_the_readme_leads_to_every_page():
    readme, pages = (DOCS.parent / "README.md").resolve(), set(DOCS.resolve().glob("*.md"))
    assert [f"{page.name}: {target.name}#{anchor}" for page in {readme, *pages} for target, anchor in links(page)
            if not target.exists() or anchor and anchor not in anchors(target)] == []
    assert pages <= {target for target, _ in links(readme)}


def test_the_manual_page_and_the_completions():
    manual = (BUILT / "preheat.1").read_text().replace("\\-", "-")
    zsh = (BUILT / "_preheat").read_text()
    subprocess.run(["zsh", "-n", BUILT / "_preheat"], check=True)
    for command, options in OPTIONS.items():
        assert f".SS {command}" in manual and all(option in manual and option in zsh for option in options)
        script = f'source {BUILT}/preheat.bash; COMP_WORDS=(preheat {command} --); COMP_CWORD=2; _preheat; echo "${{COMPREPLY[@]}}"'
        assert set(subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.split()) == options


@pytest.mark.parametrize("change, is_valid", [
    ({"rollout": [10, "50%", {"keys": 100, "pause": "1m30s"}], "x-any": [1]}, True),
    ({"write": {"max_value_size": "2MiB", "batch": "${B:-5}"}, "gate": {"min_hit_rate": 0.9}}, True),
    ({"tiers": [tier(hot_keys=[1, {"id": 2}], value="json", max_missing="1%")]}, True),
    ({"ttl": {"base": "1h", "jitter": 20}}, False), ({"ttl": {"base": "soon"}}, False), ({"rollot": []}, False),
    ({"write": {"existing": "skip"}}, False), ({"tiers": [{"name": "a"}]}, False), ({"write": {"batch": 0}}, False),
])
def test_the_schema_agrees_with_check(offline, change, is_valid):
    plan = offline.plan(**change)
    offline("check", plan, expect=0 if is_valid else 2)
    assert jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load((offline.directory / plan).read_text())) == is_valid
