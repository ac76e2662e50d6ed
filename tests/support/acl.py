"""The manual's smallest ACLs, and a Redis user who has just those."""

import re
from pathlib import Path
from urllib.parse import quote

MANUAL = Path(__file__).parents[2] / "docs" / "servers.md"
PASSWORD = "p@ss w/rd:%41#?"


def documented_rules():
    """The manual's ACL tables, as {a row's first cell: the rules in its second}."""
    section = MANUAL.read_text().split("## The smallest ACL")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.+?) \| `([+&].+?)` \|$", section, re.MULTILINE)
    return {name.replace("`", ""): set(rules.replace("\\|", "|").split()) for name, rules in rows}


def as_user(redis, *rules):
    redis("ACL", "SETUSER", "warmer", "reset", "on", f">{PASSWORD}", *rules)
    return redis.url.replace("//", f"//warmer:{quote(PASSWORD, safe='')}@")
