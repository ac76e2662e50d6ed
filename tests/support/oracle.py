"""Works out what Redis must hold from SQL and the plan alone, and reads what it does hold.

`verify` shares its loop with `run`, so it cannot witness for it. This model follows the manual and
shares nothing with the product. A plan that it does not cover raises `NotModelled`.

    model, since = Model(plan, db, directory), time.time()
    preheat("run", ...)
    assert_holds(model.keys, read(redis), since)
"""

import json
import math
import re
import string
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple, Optional, Union

import psycopg2.extensions

from support.servers import Database, Redis
from support.topologies import Group

Fields = Mapping[str, Any]
Cells = tuple[bytes, ...]

COUNTS = ("planned", "written", "missing", "duplicate", "markers", "redis_keys")
SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
CLOCK_SLACK = 0.1  # seconds; Redis reckons TTLs from a clock that it reads once a command
BYTEA = 17

# One call a page, because the client's own parser is slower than the product under test.
READ_PAGE = """
local reads = {string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
               zset = {'ZRANGE', 0, -1, 'WITHSCORES'}}
local page, found = redis.call('SCAN', ARGV[1], 'COUNT', 2000), {}
for _, key in ipairs(page[2]) do
    local kind = redis.call('TYPE', key).ok
    if reads[kind] and key:sub(1, 8) ~= 'preheat:' then
        local value = redis.call(reads[kind][1], key, unpack(reads[kind], 2))
        local ttl, now = redis.call('PTTL', key), redis.call('TIME')
        found[#found + 1] = {key, kind, value, ttl >= 0 and now[1] + now[2] / 1e6 + ttl / 1e3}
    end
end
return {page[1], cjson.encode(found)}
"""


class NotModelled(Exception):
    pass


class Expected(NamedTuple):
    kind: str  # Redis's type, or json for a string that is compared as the value that it parses to
    value: object
    ttl: tuple[float, float]  # the least and the most, when it is written
    tier: str
    is_marker: bool = False


class Held(NamedTuple):
    kind: str
    value: object
    expires_at: Optional[float]


class Row(NamedTuple):
    json: bytes
    cells: dict[str, Optional[bytes]]

    def cell(self, column: str) -> bytes:
        value = self.cells[column]
        if value is None:
            raise NotModelled(f"a bad row: {column} is NULL")
        return value


def seconds(duration: object) -> float:
    return sum(float(number) * SECONDS[unit] for number, unit in re.findall(r"([\d.]+)(ms|[smhd]?)", str(duration)))


def ttl_range(ttl: Fields, base: Optional[float] = None) -> tuple[float, float]:
    """With `base`, the range of a marker, which has its tier's share of jitter."""
    if unknown := ttl.keys() - {"base", "jitter", "spread", "min", "max"}:
        raise NotModelled(f"ttl: {unknown}")
    jitter, spread = str(ttl.get("jitter", 0.1)), ttl.get("spread", "up")
    if jitter[-1].isalpha():
        if base:
            raise NotModelled("a marker's TTL, where the jitter is a duration and no share")
        share = seconds(jitter) / seconds(ttl["base"])
    else:
        share = float(jitter[:-1]) / 100 if jitter.endswith("%") else float(jitter)
    base = base or seconds(ttl["base"])
    low, high = base * (1 - share * (spread != "up")), base * (1 + share * (spread != "down"))
    return max(math.floor(low + 1e-6), seconds(ttl.get("min", 1))), math.ceil(high - 1e-6)


def select(db: Database, sql: str, *parameters: object) -> tuple[list[str], list[tuple[Optional[bytes], ...]]]:
    """The columns' names, and each cell as PostgreSQL's text; bytea is decoded."""
    db("SET TimeZone = UTC")
    types = psycopg2.extensions
    with db.connection.cursor() as cursor:
        types.register_type(types.new_type(tuple(types.string_types), "AS_TEXT", lambda text, _: text), cursor)
        cursor.execute(sql, parameters or None)
        binary = [column.type_code == BYTEA for column in cursor.description]
        return ([column.name for column in cursor.description],
                [tuple(None if text is None else bytes.fromhex(text[2:]) if is_binary else text.encode()
                       for is_binary, text in zip(binary, row)) for row in cursor])


class Tier:
    """A tier's rows by key, and the keys that it names, in order and with repeats."""

    def __init__(self, plan: Fields, fields: Fields, db: Database, directory: Path) -> None:
        if unknown := fields.keys() - {"name", "key", "query", "hot_keys", "value", "ttl", "write", "refresh",
                                       "allow_empty", "split_by", "max_missing", "missing", "copies", "watch"}:
            raise NotModelled(f"tier: {unknown}")
        self.fields, self.name = fields, fields["name"]
        self.ttl = {**plan.get("ttl", {}), **fields.get("ttl", {})}
        self.ttl_range = ttl_range(self.ttl)
        value = fields.get("value", {})
        self.value: Fields = {"format": value} if isinstance(value, str) else {"format": "json", **value}
        self.parts = [(text.encode(), name) for text, name, _, _ in string.Formatter().parse(fields["key"])]
        self.placeholders = list(dict.fromkeys(name for _, name in self.parts if name))
        self.rows: dict[bytes, list[Row]] = {}
        entries = self._entries(db, directory) if "hot_keys" in fields else None
        listed, found = self._read(db, entries)
        self.is_collection = "member" in self.value or "field" in self.value
        self.named = listed if entries is not None else list(self.rows) if self.is_collection else found

    def _key(self, cells: Iterable[bytes]) -> bytes:
        by_name = dict(zip(self.placeholders, cells))
        return b"".join(text + (by_name[name] if name else b"") for text, name in self.parts)

    def _entries(self, db: Database, directory: Path) -> list[Cells]:
        source = self.fields["hot_keys"]
        if "query" in source:
            columns, rows = select(db, source["query"])
            wanted = columns if len(columns) == 1 else self.placeholders
            return [tuple(map(Row(b"", dict(zip(columns, row))).cell, wanted)) for row in rows]
        if "file" in source:
            text = (directory / source["file"]).read_text()
            if not source["file"].endswith(".txt") or re.search(r'^\s*["#]', text, re.M):
                raise NotModelled("a list file that is not one plain entry a line")
            source = [line.strip() for line in text.splitlines() if line.strip()]
        whole = re.compile(b"".join(re.escape(text) + (b"(.+)" if name else b"") for text, name in self.parts))
        entries: list[Cells] = []
        for entry in source:
            if isinstance(entry, dict):
                entries.append(tuple(str(entry[name]).encode() for name in self.placeholders))
            else:
                match = whole.fullmatch(str(entry).encode())
                entries.append(match.groups() if match else (str(entry).encode(),))
        return entries

    def _read(self, db: Database, entries: Optional[list[Cells]]) -> tuple[list[bytes], list[bytes]]:
        """Fills `rows`. Returns the key of each entry, in PostgreSQL's spelling, and of each row."""
        db(f"DEALLOCATE ALL; PREPARE oracle AS SELECT row_to_json(q), q.* FROM ({self.fields['query']}\n) q")
        call, listed, found = "EXECUTE oracle", [], []
        arrays = [[entry[i].decode() for entry in entries or []] for i in range(len(self.placeholders))]
        if entries is not None:
            types = db.value("SELECT parameter_types::text[] FROM pg_prepared_statements")
            casts = ", ".join(f"%s::text[]::{name}" for name in types)
            call += f"({casts})"
            listed = [self._key(cell or b"" for cell in cells) for cells in select(db, f"SELECT * FROM unnest({casts})", *arrays)[1]]
        columns, rows = select(db, call, *(arrays if entries is not None else []))
        for cells in rows:
            row = Row(cells[0] or b"", dict(zip(columns[1:], cells[1:])))
            found.append(self._key(map(row.cell, self.placeholders)))
            self.rows.setdefault(found[-1], []).append(row)
        return listed, found

    def in_redis(self, key: bytes) -> tuple[bytes, ...]:
        copies = self.fields.get("copies")
        return tuple(b"%s:%d" % (key, number + 1) for number in range(copies)) if copies else (key,)

    def expected(self, key: bytes) -> Expected:
        rows, spec, kind = self.rows[key], self.value, self.value["format"]
        value: object
        if not self.is_collection and any(row != rows[0] for row in rows):
            raise NotModelled(f"a bad row: different rows give {key!r}")
        if kind == "json":
            value = rows[0].json
            if "columns" in spec:
                value = {name: cell for name, cell in parse(rows[0].json).items() if name in spec["columns"]}
        elif kind == "column":
            kind, value = "string", rows[0].cell(spec["column"])
        elif "field" in spec:
            value = {row.cell(spec["field"]): row.cell(spec["column"]) for row in rows}
        elif kind == "hash":
            value = {name.encode(): cell for name, cell in rows[0].cells.items()
                     if cell is not None and name in spec.get("columns", [name])}
        elif kind == "zset":
            value = {row.cell(spec["member"]): float(row.cell(spec["score"])) for row in rows}
        else:
            members = [row.cell(spec["member"]) for row in rows]
            value = members if kind == "list" else set(members)
        return Expected(kind, value, self.ttl_range, self.name)

    def marker(self) -> Expected:
        missing = self.fields["missing"]
        ttl = ttl_range(self.ttl, seconds(missing.get("ttl", 60)))
        return Expected("string", missing["value"].encode(), ttl, self.name, is_marker=True)


class Model:
    """What a run leaves in an empty Redis. `directory` holds the plan's list files.

    `keys` has each key in Redis, `counts` each tier's counts, and `named` each key that the plan
    names, with a row or not. `units` maps a key of the plan to its names in Redis: itself, or its copies.
    """

    def __init__(self, plan: Fields, db: Database, directory: Path = Path()) -> None:
        if unknown := plan.keys() & {"blooms", "params"}:
            raise NotModelled(f"plan: {unknown}")
        self.keys: dict[bytes, Expected] = {}
        self.counts: dict[str, Counter[str]] = {}
        self.named: set[bytes] = set()
        self.units: dict[bytes, tuple[bytes, ...]] = {}
        unfound = []
        for fields in plan["tiers"]:
            tier, seen = Tier(plan, fields, db, directory), set()
            counts = self.counts[tier.name] = Counter(planned=len(tier.named))
            for key in tier.named:
                names = tier.in_redis(key)
                self.named.update(names)
                # An entry's later rows name its key again.
                later_rows = len(tier.rows.get(key, [])[1:]) if "hot_keys" in fields and not tier.is_collection else 0
                if key in seen or key in self.units:
                    counts.update(duplicate=1, rows_of_duplicates=later_rows)
                elif key in tier.rows:
                    self._store(key, names, tier.expected(key), "written")
                    counts.update(planned=later_rows, duplicate=later_rows)
                else:
                    counts["missing"] += 1
                    unfound.append((tier, key))
                seen.add(key)
        for tier, key in unfound:  # after the last tier, so that a row from any tier beats a marker
            if "missing" in tier.fields and key not in self.units:
                self._store(key, tier.in_redis(key), tier.marker(), "markers")

    def _store(self, key: bytes, names: tuple[bytes, ...], expected: Expected, count: str) -> None:
        self.units[key] = names
        self.counts[expected.tier][count] += 1
        self.counts[expected.tier]["redis_keys"] += len(names)
        for name in names:
            if name in self.keys:
                raise NotModelled(f"different keys give the name {name!r}")
            self.keys[name] = expected

    def assert_counts(self, reports: Iterable[Fields]) -> None:
        """For the report of a run on an empty Redis, or those of all its shards."""
        tiers = [tier for report in reports for tier in report["tiers"]]
        for name, counts in self.counts.items():
            reported = {count: sum(tier[count] for tier in tiers if tier["name"] == name) for count in COUNTS}
            modelled = {count: counts[count] for count in COUNTS}
            # The manual leaves open whether the rows of an entry that is itself a duplicate are counted.
            if 0 < (surplus := reported["planned"] - modelled["planned"]) <= counts["rows_of_duplicates"]:
                modelled.update(planned=counts["planned"] + surplus, duplicate=counts["duplicate"] + surplus)
            if reported != modelled:
                raise AssertionError(f"tier {name}\n  the report says {reported}\n  the model says  {modelled}")


def read(servers: Union[Redis, Group]) -> dict[bytes, Held]:
    """Every key but preheat's own, from one server or from the primaries of a group."""
    held: dict[bytes, Held] = {}
    for node in servers.primaries if isinstance(servers, Group) else [servers]:
        on_node, cursor = {}, None
        while cursor != b"0":
            cursor, page = node("EVAL", READ_PAGE, 0, cursor or 0)
            for key, kind, value, expires_at in json.loads(page.decode("latin-1")):
                on_node[key.encode("latin-1")] = Held(kind, _decode(kind, value), expires_at or None)
        if twice := on_node.keys() & held.keys():
            raise AssertionError(f"two primaries hold {sorted(twice)[:10]}")
        held.update(on_node)
    return held


def _decode(kind: str, reply: Any) -> object:
    if kind == "string":
        return reply.encode("latin-1")
    items = [item.encode("latin-1") for item in reply]
    if kind in ("hash", "zset"):
        return {name: float(cell) if kind == "zset" else cell for name, cell in zip(items[::2], items[1::2])}
    return items if kind == "list" else set(items)


def parse(text: Any) -> Any:
    return json.loads(text, parse_float=Decimal) if isinstance(text, bytes) else text


def _has_value(expected: Expected, held: Held) -> bool:
    if expected.kind != "json" or held.kind != "string":
        return (expected.kind, expected.value) == (held.kind, held.value)
    try:
        return expected.value == held.value or bool(parse(expected.value) == parse(held.value))
    except ValueError:
        return False


def _fault(expected: Union[Expected, Held, None], held: Optional[Held], since: float, now: float) -> Optional[str]:
    if held is None:
        return f"absent; should be {expected}"
    if expected is None:
        return f"unexpected: {held}"
    if isinstance(expected, Held):
        is_same = expected[:2] == held[:2] and abs((expected.expires_at or 0) - (held.expires_at or 0)) < 1
        return None if is_same else f"changed from {expected} to {held}"
    if not _has_value(expected, held):
        return f"different: is {held.kind} {held.value!r:.200}; should be {expected}"
    if held.expires_at is None:
        return "without a TTL"
    if not since + expected.ttl[0] - CLOCK_SLACK <= held.expires_at <= now + expected.ttl[1] + CLOCK_SLACK:
        return f"mistimed: {held.expires_at - now:.1f} s left of a TTL in {expected.ttl}, set at most {now - since:.1f} s ago"
    return None


def assert_holds(expected: Mapping[bytes, Union[Expected, Held]], held: Mapping[bytes, Held], since: float,
                 may_lack: Iterable[bytes] = ()) -> None:
    """Redis holds these keys and no others, written after the Unix time `since`.

    A `Held` among the expected is a key that must have been left as it was.
    """
    now, excused = time.time(), set(may_lack) - held.keys()
    faults = sorted((key, fault) for key in (expected.keys() | held.keys()) - excused
                    if (fault := _fault(expected.get(key), held.get(key), since, now)))
    if faults:
        lines = "".join(f"\n  {key!r} is {fault:.500}" for key, fault in faults[:10])
        raise AssertionError(f"{len(faults)} keys are wrong, where {len(expected)} are expected and {len(held)} held:{lines}")
