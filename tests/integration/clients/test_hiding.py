"""A Django site hides rows by random rules. After `learn` and `run`, the site itself must still refuse them."""

import json
import os
import random
import sys
from pathlib import Path

import pytest

SEEDS = range(int(os.environ.get("PREHEAT_TEST_HIDING_SEEDS", 4)))
POSTS, TOPICS, CACHED = 4000, 500, 300
OWN_RULES = ["flag", "rare flag", "status", "rare status", "code", "tenant", "null", "not null", "started", "unexpired",
             "seconds", "milliseconds", "range", "many tenants", "either"]
RULED = "shown, flagged, phase, kind, shop, gone_at, checked_by, starts, ends, ends_s, ends_ms, during, audience, pinned"
# No column is named for what it does, and each varies whether or not a rule reads it.
TABLES = """
DROP TABLE IF EXISTS posts, bans;
SELECT setseed(%(seed)s);
CREATE TABLE posts AS SELECT g AS id, 1 + floor(random() * %(topics)s)::int AS topic_id, md5(g::text) AS title,
    (random() * 100)::numeric(8, 2) AS price, random() > %(flag)s AS shown, random() < 0.001 AS flagged,
    CASE WHEN random() < 0.001 THEN 'seized' WHEN random() < %(status)s THEN 'draft' WHEN random() < 0.2 THEN 'featured'
         ELSE 'live' END AS phase,
    floor(random() * 4)::smallint AS kind, CASE WHEN random() < 0.6 THEN 1 ELSE 2 + g %% %(shops)s END AS shop,
    CASE WHEN random() < %(null)s THEN now() - random() * interval '90 days' END AS gone_at,
    CASE WHEN random() > %(not null)s THEN floor(random() * 200)::int END AS checked_by,
    now() + (1 + random() * 90) * CASE WHEN random() < %(started)s THEN 1 ELSE -1 END * interval '1 day' AS starts,
    CASE WHEN random() < %(unexpired)s THEN now() - interval '1 hour' - random() * interval '90 days'
         WHEN random() < 0.5 THEN now() + (1 + random() * 90) * interval '1 day' END AS ends,
    (extract(epoch FROM now()) + (1 + random() * 90) * CASE WHEN random() < %(seconds)s THEN -86400 ELSE 86400 END)::bigint AS ends_s,
    CASE WHEN random() < %(milliseconds)s THEN extract(epoch FROM now()) - 3600 - random() * 1e7
         WHEN random() < 0.5 THEN extract(epoch FROM now()) + 86400 + random() * 1e7 ELSE 0 END::bigint * 1000 AS ends_ms,
    tstzrange(now() - interval '1 year',
              now() + (1 + random() * 90) * CASE WHEN random() < %(range)s THEN -1 ELSE 1 END * interval '1 day') AS during,
    floor(random() * 80)::int AS seller, CASE WHEN random() < 0.5 THEN 'all' ELSE 'members' END AS audience, random() < 0.4 AS pinned
    FROM generate_series(1, %(posts)s) g;
ALTER TABLE posts ADD PRIMARY KEY (id);
CREATE INDEX ON posts (topic_id);
CREATE TABLE bans AS SELECT id FROM posts WHERE random() < 0.02;
ANALYZE posts, bans
"""


@pytest.fixture
def redis(servers):
    servers[0]("FLUSHALL")
    return servers[0]


@pytest.fixture
def db(servers):
    return servers[1]


@pytest.fixture(scope="module")
def site(servers, start_interpreter):
    return start_interpreter(sys.executable, Path(__file__).parent / "shop" / "django_hiding.py", servers[0].url, servers[1].url)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_row_is_served_that_was_refused(preheat, redis, db, site, seed):
    dice = random.Random(seed)
    shares = {rule: dice.choice([0.001, 0.02, 0.1, 0.25]) for rule in OWN_RULES}
    db(TABLES % {**shares, "seed": dice.random(), "posts": POSTS, "topics": TOPICS, "shops": dice.choice([1, 5, 80])})
    own_rules = dice.sample(OWN_RULES, dice.randint(1, 5))
    rules = own_rules + ["ban list"] * (seed % 2)
    caches_404 = dice.random() < 0.5
    everything = {"post": range(1, POSTS + 1), "topic": range(1, TOPICS + 1)}

    def visit(page, ids, rules=rules, fills=False):
        answers = site(json.dumps({"rules": rules, "page": page, "ids": list(ids), "caches_404": caches_404, "fills": fills}))
        return dict(zip(ids, answers))

    def pages(**how):
        return {(page, i): answer for page, ids in everything.items() for i, answer in visit(page, ids, **how).items()}

    def posts(is_served, **how):
        return [i for i, (page, _) in visit("post", everything["post"], **how).items() if (page is not None) == is_served]

    visible, hidden, models = posts(True), posts(False), posts(False, rules=own_rules)
    cached, topics = dice.sample(visible, CACHED), dice.sample(everything["topic"], 100)
    visit("post", cached + dice.sample(hidden, min(len(hidden), 30)), fills=True)
    visit("topic", topics, fills=True)
    # Two posts are hidden after they were cached, each in the way of some other post.
    for (i,), model in zip(db("SELECT id FROM posts WHERE id = ANY(%s) AND topic_id <> ALL(%s) ORDER BY id LIMIT 2", cached, topics),
                           models):
        db(f"UPDATE posts SET ({RULED}) = (SELECT {RULED} FROM posts WHERE id = {model}) WHERE id = {i}")
    # A ban list shows in many lists and in no column, so their tier may fail its proof.
    plans = [preheat("learn", *options, expect=None if "ban list" in rules else 0) for options in ([], ["--all-rows"])]
    redis("FLUSHALL")
    truth, by_own_rules = pages(), pages(rules=own_rules)

    def warm(learned):
        redis("FLUSHALL")
        preheat("run", preheat.write("learned.yaml", learned["yaml"]))
        assert max(redis.each("TTL", redis.client.keys(":1:*"))) <= 900
        return pages()

    served = warm(plans[0])
    assert [key for key in truth if served[key][0] != truth[key][0]] == [], plans[0]["yaml"]
    assert sum(served["post", i][1] for i in cached) >= 0.9 * CACHED, plans[0]["yaml"]

    served = warm(plans[1])
    for key, (page, _) in served.items():
        allowed = by_own_rules[key][0]
        assert page in (None, allowed) if key[0] == "post" else all(row in allowed for row in page), plans[1]["yaml"]
    assert sum(served["post", i][1] for i in visible) >= 0.9 * len(visible), plans[1]["yaml"]
