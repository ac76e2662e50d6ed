"""Seeded random plans over one table, and what oracle.py expects of each command."""

import contextlib
import random
import time

from support import oracle

# Hash functions take another path at these lengths, so they come up more often than the rest.
KEY_LENGTHS = [*range(1, 41), *[3, 4, 8, 9, 16, 17] * 3, *[5, 6, 7, 8, 16] * 6]
ROW_VALUES = [{}, {"columns": ["label", "id"]}, {"format": "column", "column": "label"},
              {"format": "column", "column": "raw"}, {"format": "hash"}, {"format": "hash", "columns": ["note", "score"]}]
COLLECTIONS = [{"format": "list", "member": "label"}, {"format": "set", "member": "raw"},
               {"format": "zset", "member": "label", "score": "score"}, {"format": "hash", "field": "n", "column": "label"}]
SHARE_TTLS = [{}, {"base": "2h", "jitter": 0}, {"jitter": "20%", "spread": "both"}]
TTLS = [*SHARE_TTLS, {"base": "1d", "jitter": "10m", "spread": "down"}]


@contextlib.contextmanager
def things(postgres, name):
    """In `singles`, the rows of one key are all alike, since a value of one row cannot have two."""
    postgres.admin(f"CREATE DATABASE {name}")
    db = postgres.database(name)
    db("CREATE TABLE things (n serial, family int, id bigint, region text, label text, note text, score numeric(10, 2), raw bytea)")
    db("CREATE INDEX ON things (id); CREATE TABLE singles (LIKE things INCLUDING INDEXES)")
    yield db
    db.close()
    postgres.admin(f"DROP DATABASE {name} WITH (FORCE)")


def similar_ids(chance, digits):
    """A dense run, or ids that differ from one another in only a digit or two, wherever those stand."""
    first = chance.choice([10 ** (digits - 1), chance.randrange(10 ** (digits - 1), 10 ** digits)])
    if digits == 1 or chance.random() < 0.4:
        return range(first, 10 ** digits)[:chance.choice([3, 30, 100, 200])]
    text = str(first)
    one_digit = [f"{text[:at]}{digit}{text[at + 1:]}" for at in range(digits) for digit in range(1, 10)]
    both_ends = [f"{head}{text[1:-1]}{tail}" for head in range(1, 10) for tail in range(10)]
    return sorted({int(i) for i in one_digit + both_ends})


class Family:
    """A key template and its ids. Tiers of one family overlap; no two families share a name.

    Families of one `shape` have the same ids, and keys that differ in little but their first letter.
    """

    def __init__(self, shape, number):
        self.number, chance = number, random.Random(shape)
        length = chance.choice(KEY_LENGTHS)
        most = max(1, min(length - 1, 12))
        digits = max(chance.randint(1, most), chance.randint(1, most))
        self.regions = ["eu", "us"] if length - digits > 4 and chance.random() < 0.2 else ["eu"]
        room = length - digits - 3 * (len(self.regions) > 1)
        text = ("pqr"[number] + "".join(chance.choices("abcxyz_-", k=room)))[:max(room, number > 0)]
        cut = max(number > 0, round(len(text) * chance.choice([0, 1, 1, 1, 1, chance.random()])))
        self.key = text[:cut] + ("{region}." if len(self.regions) > 1 else "") + "{id}" + text[cut:]
        self.entries = [(region, i) for i in similar_ids(chance, digits) for region in self.regions]
        self.chance = chance = random.Random(f"{shape} {number}")
        self.copies = chance.choice([[None], [None], [3], [None, 2, 4]])

    def insert_rows(self, db, share):
        found = [entry for entry in self.entries if self.chance.random() < share]
        found += self.chance.choices(found, k=len(found) // 2)
        self.chance.shuffle(found)
        db("INSERT INTO things (family, region, id) SELECT %s, * FROM unnest(%s::text[], %s::bigint[])",
           self.number, [region for region, _ in found], [i for _, i in found])
        db(r"""UPDATE things SET label = 'é "' || n || E'"\n\\', note = nullif(n % 3, 0), score = n % 7 / 4.0 - 1,
               raw = int4send(n % 5 * 51) WHERE label IS NULL""")

    def tier(self, name, preheat):
        chance, is_collection = self.chance, self.chance.random() < 0.3
        fields = {"name": name, "key": self.key, "allow_empty": True, "ttl": dict(chance.choice(TTLS)),
                  "value": dict(chance.choice(COLLECTIONS if is_collection else ROW_VALUES))}
        condition = f"family = {self.number} AND " + chance.choice(["true", "true", "id % 3 > 0", "n % 2 = 0"])
        if copies := chance.choice(self.copies):
            fields["copies"] = copies
        if chance.random() < 0.65:
            fields["hot_keys"] = self.hot_keys(name, preheat)
            condition += (" AND (region, id) IN (SELECT * FROM unnest($1::text[], $2::bigint[]))"
                          if len(self.regions) > 1 else " AND id = ANY($1)")
            if fields["value"].get("format") in (None, "column") and chance.random() < 0.7:
                fields.update(missing={"value": f"no row in {name}", "ttl": "4m"}, ttl=dict(chance.choice(SHARE_TTLS)))
        elif chance.random() < 0.6:
            fields["split_by"] = "id"
        return {**fields, "query": f"SELECT * FROM {'things' if is_collection else 'singles'} WHERE {condition} ORDER BY n"}

    def hot_keys(self, name, preheat):
        chance = self.chance
        entries = [entry for entry in self.entries if chance.random() < 0.9] or self.entries[:1]
        entries += chance.choices(entries, k=chance.choice([0, 5]))
        if chance.random() < 0.5:
            chance.shuffle(entries)
        form = chance.choice(["plan", "file", "query"])
        if form == "query":
            rows = ", ".join(f"('{region}', {i})" for region, i in entries)
            return {"query": f"SELECT {'*' if len(self.regions) > 1 else 'id'} FROM (VALUES {rows}) v(region, id)"}
        spellings = [self.key, *([] if len(self.regions) > 1 else ["{id}", "{id}", "00{id}"])]
        texts = [chance.choice(spellings).format(region=region, id=i) for region, i in entries]
        return preheat.ids(texts, f"{name}.txt") if form == "file" else texts


class Trial:
    """One random plan, on a table and a Redis that it empties first."""

    def __init__(self, seed, preheat, db, servers):
        self.chance = chance = random.Random(seed)
        self.preheat, self.db, self.servers = preheat, db, servers
        self.nodes = getattr(servers, "primaries", [servers])
        for node in self.nodes:
            node("FLUSHALL")
        db("TRUNCATE things RESTART IDENTITY")
        shapes = [chance.random(), chance.random()]
        self.families = [Family(chance.choices(shapes, [6, 1])[0], number) for number in range(chance.choice([1, 2, 2, 3]))]
        for family in self.families:
            family.insert_rows(db, chance.choice([0.5, 0.8, 1]))
        sources = self.families + chance.choices(self.families, k=chance.randint(0, 2))
        chance.shuffle(sources)
        self.plan = {"ttl": {"base": "1h"}, "rollout": chance.choice([[100], [100], [10, 50, 100], [1, 99, 100]]),
                     "refresh": {"ahead": "15m"},  # so that a key is due, or not, whichever tier has it
                     "write": {"batch": chance.choice([7, 50, 1000, 1000]), "recheck": chance.random() < 0.8},
                     "tiers": [family.tier(f"t{i}", preheat) for i, family in enumerate(sources)]}
        self.file = preheat.plan(**self.plan)
        self.model = self.new_model()
        self.held = {}

    def new_model(self):
        self.db("""TRUNCATE singles; INSERT INTO singles SELECT first.* FROM things JOIN (SELECT DISTINCT ON (family, region, id) *
                   FROM things ORDER BY family, region, id, n) first USING (family, region, id)""")
        return oracle.Model(self.plan, self.db, self.preheat.directory)

    def command(self, *arguments):
        """The report of each shard. Each command has its own number of them."""
        count = self.chance.choice([1, 1, 1, 1, 2, 3])
        shards = [["--shard", f"{index}/{count}"] for index in range(count)] if count > 1 else [[]]
        print(*arguments, f"{self.preheat.directory / self.file} in {count} shards")
        self.since = time.time()
        return [job.finish() for job in [self.preheat.start(*arguments, self.file, *shard) for shard in shards]]

    def leaves(self, expected):
        self.held = oracle.read(self.servers)
        oracle.assert_holds(expected, self.held, self.since)

    def run(self):
        reports = self.command("run")
        self.leaves(self.model.keys)
        self.model.assert_counts(reports)

    def age_keys(self):
        """Deletes some keys and brings some near their end. Returns those that are not due."""
        fresh = set()
        pipelines = [node.client.pipeline(transaction=False) for node in self.nodes]
        for names in self.model.units.values():
            command = self.chance.choice([("DEL",), ("EXPIRE", 600), *[None] * 4])
            for pipeline in pipelines if command else []:
                for name in names:
                    pipeline.execute_command(command[0], name, *command[1:])
            if not command and not self.model.keys[names[0]].is_marker:
                fresh.update(names)
        for pipeline in pipelines:
            pipeline.execute(raise_on_error=len(pipelines) == 1)  # a cluster's other nodes answer MOVED
        return fresh

    def refresh(self):
        fresh = self.age_keys()
        before = oracle.read(self.servers)
        self.db("UPDATE things SET label = label || 'changed', score = score + 1")
        for family in self.families:
            # Where tiers differ on copies, a key that passed to another tier would change its names.
            if len(family.copies) == 1:
                self.db("DELETE FROM things WHERE family = %s AND mod(n, 11) = 0", family.number)
                family.insert_rows(self.db, 0.1)
        self.model = model = self.new_model()
        reports = self.command("refresh")
        self.leaves({**before, **{key: value for key, value in model.keys.items() if key not in fresh}})
        due = [names for names in model.units.values() if names[0] not in fresh and not model.keys[names[0]].is_marker]
        assert total(reports, "written") == len(due)

    def purge(self):
        before = self.held
        reports = self.command("purge", "--yes", "--max-keys-per-second", 10_000_000)
        self.leaves({key: value for key, value in before.items() if key not in self.model.named})
        assert total(reports, "removed") == len(before) - len(self.held)


def total(reports, name):
    return sum(report["totals"][name] for report in reports)
