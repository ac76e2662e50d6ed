"""`follow` under changes, migrations and cut connections, for long enough to show a leak."""

import itertools
import json
import os
import random
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from bench.rig import Rig
from support.servers import Database, Postgres, Redis, wait_for

PRODUCTS, BRANDS, REVIEWS = 1000, 50, 3000
SHOP = f"""
CREATE TABLE brands AS SELECT n AS id, 'b' || n AS name FROM generate_series(1, {BRANDS}) n;
CREATE TABLE products AS SELECT n AS id, mod(n, {BRANDS}) + 1 AS brand_id, 'p' || n AS name, n AS price,
                                now() - interval '1h' AS sale_ends FROM generate_series(1, {PRODUCTS}) n;
CREATE TABLE reviews AS SELECT n AS id, mod(n, {PRODUCTS}) + 1 AS product_id, mod(n, 5) AS stars FROM generate_series(1, {REVIEWS}) n;
ALTER TABLE brands ADD PRIMARY KEY (id); ALTER TABLE products ADD PRIMARY KEY (id); ALTER TABLE reviews ADD PRIMARY KEY (id);
CREATE INDEX ON products (brand_id); CREATE INDEX ON reviews (product_id);
CREATE VIEW labels AS SELECT id, name FROM brands;
ANALYZE;
"""
QUERIES = {
    "product": "SELECT p.*, l.name AS brand, (SELECT sum(stars) FROM reviews WHERE product_id = p.id) AS stars "
               "FROM products p JOIN labels l ON l.id = p.brand_id",
    "first": "SELECT id, name, price FROM products ORDER BY name, id LIMIT 20",
    "sale": "SELECT id, price FROM products WHERE sale_ends > now()",
}
MIGRATIONS = [
    "ALTER TABLE products ADD note text DEFAULT 'new'",
    "ALTER TABLE products ALTER price TYPE text",
    "CREATE OR REPLACE VIEW labels AS SELECT id, upper(name) AS name FROM brands",
    "ALTER TABLE products DROP note",
    "ALTER TABLE products ALTER price TYPE int USING price::int",
    "CREATE OR REPLACE VIEW labels AS SELECT id, name FROM brands",
]
CHANGES_A_SECOND, MIGRATE_SECONDS, CUT_SECONDS = 20, 10, 23


def change(rng: random.Random) -> str:
    product, review, name = rng.randint(1, PRODUCTS), rng.randint(1, REVIEWS), rng.randrange(10**6)
    return rng.choice([
        f"UPDATE brands SET name = 'b{name}' WHERE id = {rng.randint(1, BRANDS)}",
        f"DELETE FROM products WHERE id = {product}",
        f"DELETE FROM reviews WHERE id = {review}",
        f"UPDATE products SET sale_ends = now() + '20s' WHERE id = {product}",
        *[f"INSERT INTO products VALUES ({product}, {rng.randint(1, BRANDS)}, 'p{name}', '{name}', now()) "
          "ON CONFLICT (id) DO UPDATE SET brand_id = excluded.brand_id, name = excluded.name, price = excluded.price",
          f"INSERT INTO reviews VALUES ({review}, {product}, {name % 5}) "
          "ON CONFLICT (id) DO UPDATE SET product_id = excluded.product_id, stars = excluded.stars"] * 4])


def cuts(db: Database, redis: Redis) -> Iterator[Callable[[], object]]:
    end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = %s AND pid <> pg_backend_pid()"
    return itertools.cycle([lambda: db(end, "client backend"), lambda: redis("CLIENT", "KILL", "TYPE", "normal"),
                            lambda: db(end, "walsender")])


def sample(pid: int) -> tuple[float, int]:
    """Resident MiB and open descriptors."""
    resident_kib = int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
    return resident_kib / 1024, len(os.listdir(f"/proc/{pid}/fd"))


def wrong_keys(db: Database, redis: Redis) -> int:
    truth: dict[bytes, Any] = {f"{name}:{id}".encode(): row for name, query in QUERIES.items()
                               for id, row in db(f"SELECT id, row_to_json(q) FROM ({query}) q")}
    keys = redis.keys()
    cached = {key: json.loads(value) for key, value in zip(keys, redis.each("GET", keys)) if value}
    return sum(truth.get(key) != cached.get(key) for key in truth.keys() | cached.keys())


def disturb(db: Database, redis: Redis, follower: "subprocess.Popen[bytes]", seconds: float) -> list[tuple[float, int]]:
    rng, migrations, cut = random.Random(1), itertools.cycle(MIGRATIONS), cuts(db, redis)
    samples: list[tuple[float, int]] = []
    started = time.monotonic()
    for tick in range(1, int(seconds * CHANGES_A_SECOND) + 1):
        time.sleep(max(0, started + tick / CHANGES_A_SECOND - time.monotonic()))
        if follower.poll() is not None:
            raise RuntimeError(f"follow exited with {follower.returncode}")
        db(change(rng))
        second, fraction = divmod(tick, CHANGES_A_SECOND)
        if fraction:
            continue
        samples.append(sample(follower.pid))
        if second % MIGRATE_SECONDS == 0:
            db(next(migrations))
        if second % CUT_SECONDS == 0:
            next(cut)()
        if second % 60 == 0:
            db("VACUUM")
            mib, descriptors = zip(*samples[-60:])
            print(f"minute {second // 60:3}: {min(mib):.2f} to {max(mib):.2f} MiB, "
                  f"{min(descriptors)} to {max(descriptors)} descriptors", flush=True)
    return samples


def soak(rig: Rig) -> None:
    db, ready = rig.own(Postgres("wal_level=logical", "shared_buffers=16MB", "max_wal_size=128MB")).admin, rig.directory / "ready"
    db(SHOP)
    rig.redis("FLUSHALL")
    rig.write("soak.yaml", json.dumps({
        "ttl": {"base": "1m", "jitter": 0.2}, "follow": {"reread": "2s"},
        "tiers": [{"name": name, "key": name + ":{id}", "query": query, "allow_empty": True, "value": {"types": "postgres"}}
                  for name, query in QUERIES.items()]}))
    follow = [os.environ["PREHEAT"], "follow", "soak.yaml", "--redis", rig.redis.url, "--postgres", db.url]
    db(subprocess.check_output([*follow, "--setup"], cwd=rig.directory, text=True))
    log = rig.directory / "soak.log"
    with log.open("w") as file, subprocess.Popen([*follow, "--ready-file", "ready"], cwd=rig.directory, stderr=file) as follower:
        try:
            wait_for(ready.exists)
            samples = disturb(db, rig.redis, follower, 60 * rig.minutes)
            wait_for(lambda: not db("SELECT 1 FROM products WHERE sale_ends > now() - interval '5s'"), 60, every=1)
            wait_for(ready.exists)
            rig.report("keys that differ from SQL", wrong_keys(db, rig.redis), most=0)
        except (RuntimeError, TimeoutError):
            print(log.read_text()[-4000:])
            raise
        finally:
            follower.terminate()
    # The first sixth is left for buffers to reach their size.
    sixth = len(samples) // 6
    for what, figures, most in zip(("MiB", "descriptors"), zip(*samples), (1, 1)):
        early, late = statistics.median(figures[sixth:2 * sixth]), statistics.median(figures[-sixth:])
        rig.report(f"{what}: growth from {early:.1f}", late - early, most=most)
