"""`follow` keeps random queries true with no `watch`, while every table changes and migrations run.

PREHEAT_TEST_QUERY_SEEDS=500 tests/run -k random_queries runs more seeds. PostgreSQL's own row_to_json is the oracle.
"""

import contextlib
import decimal
import json
import os
import random
import threading
import time

import pytest
from support.harness import Preheat
from support.servers import Postgres, wait_for

SHOP = """
DROP PUBLICATION IF EXISTS preheat; DROP SCHEMA public CASCADE; CREATE SCHEMA public;
CREATE TYPE state AS ENUM ('s0', 't0');
CREATE TABLE countries (id int PRIMARY KEY, name text);
CREATE TABLE brands (id int PRIMARY KEY, country_id int, name text);
CREATE TABLE makers (id int PRIMARY KEY, name text);
CREATE TABLE categories (id int PRIMARY KEY, parent_id int, name text);
CREATE TABLE products (id int PRIMARY KEY, brand_id int, category_id int, name text, price int, state state, ends timestamptz);
CREATE TABLE reviews (id int PRIMARY KEY, product_id int, stars int) PARTITION BY RANGE (id);
CREATE TABLE old_reviews PARTITION OF reviews FOR VALUES FROM (0) TO (20);
CREATE TABLE new_reviews PARTITION OF reviews FOR VALUES FROM (20) TO (99);
CREATE VIEW labels AS SELECT id, name FROM brands;
CREATE FUNCTION maker_of(int) RETURNS text STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT name FROM makers WHERE id = $1); END';
INSERT INTO countries SELECT g, 'c' || g FROM generate_series(1, 3) g;
INSERT INTO brands SELECT g, g % 3 + 1, 'b' || g FROM generate_series(1, 5) g;
INSERT INTO makers SELECT g, 'm' || g FROM generate_series(1, 5) g;
INSERT INTO categories SELECT g, g / 2, 'k' || g FROM generate_series(1, 6) g;
INSERT INTO products SELECT g, g % 5 + 1, g % 6 + 1, 'p' || g, g * 7 % 31, 's0', 'infinity' FROM generate_series(1, 14) g;
INSERT INTO reviews SELECT g, g % 14 + 1, g % 5 FROM generate_series(1, 39, 2) g;
ANALYZE;
"""
# Each is (columns, joins, condition); {join} is an inner or an outer one.
PARTS = [
    ("b.name AS brand", "{join} brands b ON b.id = p.brand_id", ""),
    ("n.name AS country", "{join} brands nb ON nb.id = p.brand_id {join} countries n ON n.id = nb.country_id", ""),
    ("l.name AS label", "{join} labels l ON l.id = p.brand_id", ""),
    ("up.name AS parent", "{join} categories c ON c.id = p.category_id {join} categories up ON up.id = c.parent_id", ""),
    ("twin.name AS twin", "{join} products twin ON twin.id = p.category_id", ""),
    ("(SELECT sum(stars) FROM reviews WHERE product_id = p.id) AS stars", "", ""),
    ("s.votes", "{join} (SELECT product_id, count(*) AS votes FROM reviews GROUP BY 1) s ON s.product_id = p.id", ""),
    ("z.stars AS latest", "{join} LATERAL (SELECT * FROM reviews WHERE product_id = p.id ORDER BY id DESC LIMIT 1) z ON true", ""),
    ("d.stars AS best", "{join} (SELECT DISTINCT ON (stars) * FROM reviews ORDER BY stars, id) d ON d.id = p.id", ""),
    ("u.name AS either", "{join} (SELECT id, name FROM countries UNION ALL SELECT id + 4, name FROM makers) u ON u.id = p.brand_id", ""),
    ("few.name AS few", "{join} (SELECT * FROM brands ORDER BY name, id LIMIT 3) few ON few.id = p.brand_id", ""),
    ("(SELECT count(*) FROM products WHERE brand_id = p.brand_id) AS siblings", "", ""),
    ("(SELECT max(name) FROM products) AS last", "", ""),
    ("(SELECT count(*) FROM reviews r JOIN products o ON o.id = r.product_id WHERE o.brand_id = p.brand_id) AS brand_votes", "", ""),
    ("rank() OVER (ORDER BY p.name) AS rank", "", ""),
    ("count(*) OVER (PARTITION BY p.category_id) AS peers", "", ""),
    ("maker_of(p.brand_id) AS maker", "", ""),
    ("1 AS reviewed", "", "EXISTS (SELECT FROM reviews WHERE product_id = p.id AND stars > 0)"),
    ("1 AS liked", "", "NOT EXISTS (SELECT FROM reviews WHERE product_id = p.id AND stars = 0)"),
    ("1 AS known", "", "p.brand_id IN (SELECT id FROM makers WHERE name > '3')"),
    ("1 AS unknown", "", "p.category_id NOT IN (SELECT id FROM makers WHERE name < '3')"),
]
SEEDS = int(os.environ.get("PREHEAT_TEST_QUERY_SEEDS", 4))
LISTED = list(range(1, 17, 2))
READY_SECONDS = 5  # the lag up to which follow may say ready


class Tier:
    def __init__(self, rng, name):
        parts = rng.sample(PARTS, rng.randint(1, 3))
        own = rng.choice(["p.*", "p.id, p.name, p.price, p.state, p.ends"])
        joins = " ".join(joins.format(join=rng.choice(["JOIN", "LEFT JOIN"])) for _, joins, _ in parts)
        self.name = name
        self.timeless = (f"SELECT {own}, {', '.join(columns for columns, _, _ in parts)} FROM products p {joins} "
                         f"WHERE {' AND '.join(condition or 'true' for _, _, condition in parts)}"
                         + (" ORDER BY p.name, p.id LIMIT 5" if rng.random() < 0.2 else ""))
        self.query = f"SELECT * FROM ({self.timeless}) t WHERE ends > now()" if rng.random() < 0.2 else self.timeless
        self.is_listed = rng.random() < 0.3

    def fields(self):
        fields = {"name": self.name, "key": self.name + ":{id}", "query": self.query, "allow_empty": True,
                  "value": {"types": "postgres"}}
        return {**fields, "query": f"SELECT * FROM ({self.query}) q WHERE id = ANY($1)", "hot_keys": LISTED} if self.is_listed else fields

    def values(self, db, query):
        rows = db(f"SELECT id, row_to_json(q)::text FROM ({query}) q")
        return {f"{self.name}:{id}": parsed(text) for id, text in rows if id in LISTED or not self.is_listed}


def parsed(text):
    return tuple(json.loads(text, parse_float=decimal.Decimal).items())


class Shop:
    """One writer, which notes after each commit what every key's value is."""

    def __init__(self, db, rng):
        self.db, self.rng, self.history, self.serial, self.extras = db, rng, set(), 0, []
        db(SHOP)
        self.tiers = [Tier(rng, name) for name in "abc"]
        self.commit("SELECT")

    def commit(self, sql):
        print(sql)
        self.db(sql)
        for tier in self.tiers:
            self.history.update(tier.values(self.db, tier.timeless).items())

    def write(self):
        pick, name = self.rng.randint, f"'{self.rng.randrange(1000)}'"
        ends = self.rng.choice(["'infinity'"] * 4 + ["now() + '150ms'"])
        table, most, fields = self.rng.choice([
            ("countries", 4, {"name": name}), ("makers", 6, {"name": name}),
            ("brands", 6, {"name": name, "country_id": pick(1, 4)}), ("categories", 7, {"name": name, "parent_id": pick(1, 7)}),
            *[("reviews", 40, {"product_id": pick(1, 16), "stars": pick(0, 4)})] * 2,
            *[("products", 16, {"name": name, "brand_id": pick(1, 6), "category_id": pick(1, 7), "ends": ends,
                                "price": f"{pick(1, 30)}.99", "state": "enum_last(NULL::state)"})] * 2])
        row, (column, value) = pick(1, most), self.rng.choice(list(fields.items()))
        self.commit(self.rng.choice([
            f"DELETE FROM {table} WHERE id = {row}",
            f"UPDATE {table} SET id = {most} + 1 - id WHERE id = {row} AND {most} + 1 - id NOT IN (SELECT id FROM {table})",
            *[f"INSERT INTO {table} (id, {', '.join(fields)}) VALUES ({row}, {', '.join(map(str, fields.values()))}) ON CONFLICT DO NOTHING"] * 2,
            *[f"UPDATE {table} SET {column} = {value} WHERE id = {row}"] * 4]))

    def migrate(self):
        self.serial += 1
        new, old = f"x{self.serial}", self.extras.pop() if self.extras else None
        add = f"ALTER TABLE products ADD {new} " + self.rng.choice(["text DEFAULT 'x'", "int DEFAULT 4", "bool DEFAULT true"])
        label = self.db.value("SELECT enum_first(NULL::state)")
        kind, source = self.rng.choice(["numeric", "text", "int"]), self.rng.choice(["brands", "makers"])
        steps = self.rng.choice([
            [f"ALTER TABLE products DROP {old}; {add}"] if old else [add],
            [f"ALTER TABLE products RENAME {old} TO {new}"] if old else [add],
            [f"ALTER TABLE products DROP {old}"] if old else [add],
            [f"ALTER TABLE products ALTER price TYPE {kind} USING price::numeric + 1"],
            ["ALTER TABLE products ALTER id TYPE bigint"],
            [f"CREATE OR REPLACE VIEW labels AS SELECT id, name FROM {source}"],
            [f"ALTER TYPE state RENAME VALUE '{label}' TO '{new}'"],
            ["ALTER TABLE reviews DETACH PARTITION old_reviews", "UPDATE old_reviews SET stars = (stars + 1) % 5",
             "ALTER TABLE reviews ATTACH PARTITION old_reviews FOR VALUES FROM (0) TO (20)"]])
        for step in steps:
            self.commit(step)
        self.extras = [name for (name,) in self.db("SELECT attname FROM pg_attribute WHERE attrelid = 'products'::regclass AND attname ~ '^x[0-9]'")]

    def work(self, migration_share):
        for _ in range(self.rng.randrange(1, 25)):
            (self.migrate if self.rng.random() < migration_share else self.write)()

    def truth(self):
        return {key: value for tier in self.tiers for key, value in tier.values(self.db, tier.query).items()}


def cached(redis):
    keys = redis.client.keys("[abc]:*")
    return {key.decode(): parsed(value) for key, value in zip(keys, redis.client.mget(keys) if keys else []) if value}


class Witness(threading.Thread):
    """Notes every value that Redis is given."""

    def __init__(self, redis):
        super().__init__(daemon=True)
        self.redis, self.writes, self.monitor = redis, set(), redis.client.monitor().__enter__()
        self.start()

    def run(self):
        while (line := self.monitor.connection.read_response()).count(b'"the end"') == 0:
            if b'"SETEX"' in line:
                _, key, _, value = json.loads(b"[" + line.split(b"] ", 1)[1].replace(b'" "', b'","') + b"]")
                self.writes.add((key, parsed(value)))

    def close(self):
        self.redis("ECHO", "the end")
        self.join()
        self.monitor.connection.disconnect()


def settle(shop, redis, job, ready):
    wait_for(lambda: not shop.db("SELECT 1 FROM products WHERE ends > now() AND isfinite(ends)"))
    truth, ready_since = shop.truth(), time.monotonic()

    def has_settled():
        nonlocal ready_since
        ready_since = ready_since if ready.exists() else time.monotonic()
        return job.process.poll() is not None or time.monotonic() - ready_since > READY_SECONDS or (ready.exists() and cached(redis) == truth)

    wait_for(has_settled, 60)
    assert job.process.poll() is None and (time.monotonic() - ready_since <= READY_SECONDS or cached(redis) == truth), job.log


@pytest.fixture(scope="module")
def server():
    with Postgres("wal_level=logical", "shared_buffers=16MB") as postgres:
        yield postgres


def trial(shop, preheat, redis, fault=lambda: None):
    follow = {"reread": "100ms", "delete_again": shop.rng.choice([0, "20ms"])}
    plan = preheat.plan(*(tier.fields() for tier in shop.tiers), follow=follow)
    script = preheat("follow", plan, "--setup", text=True).stdout
    print(script, *(tier.fields()["query"] for tier in shop.tiers), sep="\n")
    shop.db(script)
    witness, ready = Witness(redis), preheat.directory / "ready"
    with contextlib.closing(witness):
        job = preheat.start("follow", plan, "--ready-file", ready)
        settle(shop, redis, job, ready)
        # A migration has tiers read again, which would hide a change that was traced wrongly.
        for migration_share in 0, 0, 0.2, 0:
            shop.work(migration_share)
            if migration_share:
                fault()
            settle(shop, redis, job, ready)
        assert cached(redis) == shop.truth()
        job.process.kill()
    assert witness.writes - shop.history == set()
    assert {key for key, _ in witness.writes} >= set(shop.truth())


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_queries_stay_true_through_changes_and_migrations(server, redis, tmp_path, own, seed):
    preheat = own(contextlib.closing(Preheat(tmp_path, redis.url, server.admin.url)))
    trial(Shop(server.admin, random.Random(seed)), preheat, redis)


@pytest.mark.parametrize("seed", range(SEEDS, SEEDS + max(SEEDS // 10, 1)))
def test_random_queries_stay_true_through_a_promotion(redis, tmp_path, own, seed):
    primary = own(Postgres("wal_level=logical", "shared_buffers=16MB"))
    standby = own(Postgres("wal_level=logical", "shared_buffers=16MB", standby_of=primary))
    both = f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"
    shop = Shop(primary.admin, random.Random(seed))

    def promote():
        position = shop.db.value("SELECT pg_current_wal_flush_lsn()")
        wait_for(lambda: standby.admin.value("SELECT pg_last_wal_replay_lsn() >= %s", position))
        primary.stop()
        shop.db = standby.admin
        shop.db("SELECT pg_promote()")
        shop.work(0.2)

    trial(shop, own(contextlib.closing(Preheat(tmp_path, redis.url, both))), redis, promote)
