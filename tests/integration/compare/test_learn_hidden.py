"""A learned plan publishes nothing that the application hides, and keeps no value longer than it does."""

import random

import pytest
import yaml
from test_learn import cache, contents, warm_anew

ARTICLES = """
CREATE TYPE stage AS ENUM ('draft', 'live', 'o''clock');
CREATE TABLE articles (id int PRIMARY KEY, title text, published bool, stage stage, tenant_id int, deleted_at timestamptz,
                       expires_at timestamptz);
INSERT INTO articles SELECT g, md5(g::text), g % 7 > 0, (enum_range(NULL::stage))[g % 3 + 1], g % 2,
    CASE WHEN g % 11 = 0 THEN '2020-01-01'::date END, CASE WHEN g % 5 > 1 THEN now() + (g % 13 - 1.5) * interval '1 day' END
    FROM generate_series(1, 3000) g;
CREATE TABLE comments (id int PRIMARY KEY, article_id int REFERENCES articles, status text, body text);
INSERT INTO comments SELECT g, g % 300 + 1, CASE WHEN hashint4(g) % 3 = 0 THEN 'rejected' ELSE 'approved' END, md5(g::text)
    FROM generate_series(1, 3000) g;
"""
VISIBLE = "published AND stage <> 'draft' AND tenant_id = 1 AND deleted_at IS NULL AND coalesce(expires_at > now(), true)"


@pytest.fixture
def site(db):
    db(ARTICLES)
    return db


def articles(db, condition, key="article:%d"):
    return {key % i: {"id": i, "title": title} for i, title in db(f"SELECT id, title FROM articles WHERE {condition}")}


def comments(db, condition="status = 'approved'", fields=("id", "body")):
    lists = {f"comments:{i}": [] for i in range(1, 301)}
    for article, *cells in db(f"SELECT article_id, {', '.join(fields)} FROM comments WHERE {condition} ORDER BY id"):
        lists[f"comments:{article}"].append(dict(zip(fields, cells)))
    return lists


def test_only_the_keys_that_were_seen_are_warmed_and_only_while_their_rows_are_visible(preheat, redis, site):
    cache(redis, articles(site, f"{VISIBLE} AND id < 1500"))
    cache(redis, {"article:2001": None, "article:2003": {"error": "not found"}})  # hidden by a rule of the code
    site("UPDATE articles SET published = false WHERE id IN (1, 5, 25)")
    learned = preheat("learn")
    site("UPDATE articles SET deleted_at = now() WHERE id BETWEEN 100 AND 200")
    warm_anew(preheat, redis, learned)
    assert contents(redis) == articles(site, f"{VISIBLE} AND id < 1500")


def test_all_rows_are_those_like_the_cached_ones(preheat, redis, site):
    cache(redis, articles(site, f"{VISIBLE} AND id < 1500"))
    refused = site.value(f"SELECT max(id) FROM articles WHERE {VISIBLE}")
    cache(redis, {f"article:{refused}": None})
    site("UPDATE articles SET published = false WHERE id IN (1, 5, 25);"
         f"UPDATE articles SET expires_at = now() + interval '1 minute' WHERE id = {refused - 6}")
    learned = preheat("learn", "--all-rows")
    wanted = articles(site, f"{VISIBLE} AND id NOT IN ({refused}, {refused - 6})")
    assert learned["tiers"][0]["rows_left_out"] == 3000 - len(wanted)
    assert f"leave out {3000 - len(wanted):,} of 3,000 rows" in learned["yaml"] and "tenant_id = 1" in learned["yaml"]
    assert "1 key" in learned["warnings"][0] and "clock" not in learned.stderr
    warm_anew(preheat, redis, learned)
    assert contents(redis) == wanted


def items(db, redis, columns, rule, choose=lambda ids: random.Random(1).sample(ids, 300)):
    """Caches 300 of the rows that `rule` allows, and returns the keys of all those. Each of a, b and c is from 0 to 99."""
    db(f"""SELECT setseed(0.5);
           CREATE TABLE items AS SELECT id, md5(id::text) AS title, {columns} FROM (
               SELECT id, floor(random() * 100)::int AS a, floor(random() * 100)::int AS b, floor(random() * 100)::int AS c
               FROM generate_series(1, 5000) id) dice;
           ALTER TABLE items ADD PRIMARY KEY (id); ANALYZE items""")
    titles = dict(db(f"SELECT id, title FROM items WHERE {rule} ORDER BY id"))
    cache(redis, {f"item:{i}": {"id": i, "title": titles[i]} for i in choose(list(titles))})
    return {f"item:{i}" for i in titles}


END = "now() + (a - 19.5) * interval '1 day'"
RULES = {
    "seconds": (f"extract(epoch FROM {END})::int AS ends", "ends > extract(epoch FROM now())"),
    "milliseconds or never": (f"(b % 2 * 1000 * extract(epoch FROM {END}))::bigint AS ends",
                              "ends = 0 OR ends > 1000 * extract(epoch FROM now())"),
    "range": (f"tstzrange(now() - interval '1 year', {END}) AS during", "during @> now()"),
    "range of days": ("daterange(current_date + a - 90, NULL) AS during", "during @> current_date"),
    "many tenants": ("a AS tenant_id", "tenant_id % 2 = 0"),
    "one large tenant": ("CASE WHEN a < 8 THEN 'x''s' ELSE 't' || id % 900 END AS tenant", "tenant <> 'x''s'"),
    "either": ("CASE WHEN a < 50 THEN 'live' ELSE 'draft' END AS status, b < 33 AS featured", "status = 'live' OR featured"),
    "tenants or a flag": ("a % 40 AS tenant_id, b < 30 AS shared", "tenant_id < 10 OR shared"),
    "bound": ("(a + b / 100.0)::numeric(4, 2) AS score", "score >= 30"),
}


@pytest.mark.parametrize("kind", RULES)
def test_a_group_of_rows_that_the_cache_lacks_is_left_out(preheat, redis, db, kind):
    visible = items(db, redis, *RULES[kind])
    learned = preheat("learn", "--all-rows")
    warm_anew(preheat, redis, learned)
    warm = {key.decode() for key in redis.keys()}
    assert warm <= visible and len(warm) >= 0.9 * len(visible), learned["yaml"]


@pytest.mark.parametrize("choose", [lambda ids: random.Random(2).sample(ids, 300), lambda ids: ids[-300:]], ids=["any", "newest"])
def test_a_table_that_hides_nothing_is_not_narrowed(preheat, redis, db, choose):
    flags = ", ".join(f"random() < 0.{i} AS flag{i}" for i in range(2, 9))
    items(db, redis, f"{flags}, a AS shop_id, b % 5 AS kind, c * 1.5 AS price, id * 10 AS position, 1600000000 + id AS made, "
                     "floor(random() * 1000) AS author_id", "true", choose)
    learned = preheat("learn", "--all-rows")
    assert learned["tiers"][0]["rows_left_out"] <= 100, learned["yaml"]


@pytest.mark.parametrize("column", ["owner", "owner_email"])
def test_all_rows_is_refused_if_no_condition_can_leave_the_group_out(preheat, redis, db, column):
    items(db, redis, f"a % 2 || '@example.com' AS {column}", f"{column} LIKE '1%'")
    learned = preheat("learn", "--all-rows", expect=3)
    assert yaml.safe_load(learned["yaml"])["tiers"] is None and f"the column {column}" in learned["yaml"]
    assert "example.com" not in learned.stdout + learned.stderr
    assert preheat("learn")["tiers"][0]["keys"] == 300


@pytest.mark.parametrize("fields", [("id", "body"), ("body",)])
@pytest.mark.parametrize("options", [[], ["--all-rows"]])
def test_a_list_gains_no_hidden_row(preheat, redis, site, fields, options):
    wanted = comments(site, fields=fields)
    cache(redis, wanted)
    learned = preheat("learn", *options)
    assert (learned["tiers"][0]["checked"], learned["tiers"][0]["keys"]) == (60, 300)
    warm_anew(preheat, redis, learned)
    assert contents(redis) == wanted


@pytest.mark.parametrize("options", [[], ["--all-rows"]])
def test_lists_from_a_large_table_are_proved_on_many_keys(preheat, redis, site, options):
    site("INSERT INTO comments SELECT g, g % 3000 + 1, 'approved', md5(g::text) FROM generate_series(3001, 60000) g;"
         "CREATE INDEX ON comments (article_id); ANALYZE comments")
    cache(redis, dict(site("SELECT 'comments:' || article_id, json_agg(json_build_object('id', id, 'body', body) ORDER BY id) "
                           "FROM comments WHERE status = 'approved' AND article_id % 10 = 0 GROUP BY article_id")))
    assert preheat("learn", *options)["tiers"][0]["checked"] == 60


def test_a_list_that_hides_a_row_for_no_known_reason_is_not_warmed(preheat, redis, site):
    lists = comments(site, "status = 'approved' AND id % 50 > 0")
    cache(redis, lists)
    assert "lack rows that its conditions allow" in preheat("learn", "--all-rows")["warnings"][0]
    warm_anew(preheat, redis, preheat("learn"))
    assert contents(redis) == {key: rows for key, rows in comments(site).items() if rows == lists[key]} != lists


def test_the_hottest_keys_come_first(preheat, redis, site):
    redis("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    cache(redis, articles(site, "id <= 50"))
    for i, frequency in ((30, 200), (7, 100), (44, 50)):
        redis("RESTORE", f"article:{i}", 600000, redis("DUMP", f"article:{i}"), "REPLACE", "FREQ", frequency)
    assert yaml.safe_load(preheat("learn")["yaml"])["tiers"][0]["hot_keys"][:3] == [30, 7, 44]


def test_no_ttl_is_longer_than_the_applications(preheat, redis, site):
    cache(redis, articles(site, "id <= 200"), ttl=3500)
    redis("EXPIRE", "article:1", 86400)
    warm_anew(preheat, redis, preheat("learn"))
    assert 3000 < max(redis.each("TTL", redis.keys())) <= 3500


@pytest.mark.parametrize("left, shortest", [
    ([60] * 239 + [86400] * 60, 60), ([60] * 2 + [3600] * 298, 60), ([3000] * 60 + [3600] * 240, 3000),
    ([*range(30, 600, 3), *range(30, 3600, 30)], 600), (range(30, 3600, 12), 3600)])
def test_keys_with_several_ttls_get_the_shortest(preheat, redis, site, left, shortest):
    for (key, value), ttl in zip(articles(site, "id <= 400").items(), left):
        cache(redis, {key: value}, ttl=ttl)
    warm_anew(preheat, redis, preheat("learn"))
    assert 0.7 * shortest < max(redis.each("TTL", redis.keys())) <= shortest


@pytest.mark.parametrize("options", [[], ["--all-rows"]])
def test_counters_with_no_ttl_are_kept_and_none_is_added(preheat, redis, db, options):
    db("CREATE TABLE stock AS SELECT g AS id, 100 + g AS units FROM generate_series(1, 80) g")
    cache(redis, {f"stock:{i}": 100 + i if i > 1 else 0 for i in range(1, 51)}, ttl=None)
    learned = preheat("learn", *options)
    assert ("does not widen" in learned.stderr) == bool(options)
    preheat("run", preheat.write("learned.yaml", learned["yaml"]))
    assert redis("GET", "stock:1") == b"0" and set(redis.each("TTL", redis.keys())) == {-1}


def test_a_tier_that_fails_its_proof_is_not_run(preheat, redis, site):
    cache(redis, {**articles(site, "id <= 50"), **{key: rows[:2] for key, rows in comments(site, "true").items()}})
    warm_anew(preheat, redis, preheat("learn", expect=3))
    assert contents(redis) == articles(site, "id <= 50")


def test_secrets_are_left_out_unless_asked_for(preheat, redis, db):
    db("""CREATE TABLE users AS SELECT g AS id, 'User ' || g AS name, g % 2 = 0 AS email_verified, 'u' || g || '@example.com' AS contact,
              '$2b$12$' || md5(g::text) AS password_hash, md5('t' || g) AS totp_secret, md5('a' || g) AS api_token
              FROM generate_series(1, 40) g;
          CREATE TABLE invites AS SELECT md5('i' || g) AS code, g * 3 AS seats FROM generate_series(1, 40) g""")
    users = db("SELECT id, name, contact, password_hash, api_token FROM users")
    cache(redis, {key: value for i, name, contact, password, token in users for key, value in {
        f"shop:user:{i}": {"id": i, "name": name}, f"shop:user:{i}:login": {"id": i, "password_hash": password},
        f"shop:user:{i}:card": {"name": name, "contact": contact}, f"shop:user_by:{contact}": {"id": i, "name": name},
        f"shop:token:{token}": {"id": i, "name": name}}.items()})
    cache(redis, {f"shop:invite:{code}": {"seats": seats} for code, seats in db("TABLE invites")})
    for options in ([], ["--match", "shop:*"]):
        learned = preheat("learn", *options)
        assert [tier["key"] for tier in learned["tiers"]] == ["shop:user:{id}"]
        assert sum("--match" in other["reason"] for other in learned["left_out"]) >= 4
        assert not [cell for row in users for cell in row[2:] if cell in learned.stdout + learned.stderr]
    assert preheat("learn", "--match", "*:login")["tiers"][0]["keys"] == 40

    redis("FLUSHALL")
    draft = preheat("learn", "--table", "users", expect=3)
    warm_anew(preheat, redis, draft)
    assert set(contents(redis)["users:1"]) == {"id", "name", "email_verified", "contact"} and "totp_secret" in draft["yaml"]


def test_tiers_of_one_table_are_named_by_their_keys(preheat, redis, site):
    for key in ("shop:article:%d", "shop:article:%d:detail", "shop:top:article:%d"):
        cache(redis, articles(site, "id <= 30", key))
    assert {tier["name"]: tier["key"] for tier in preheat("learn")["tiers"]} == {
        "articles": "shop:article:{id}", "detail": "shop:article:{id}:detail", "top": "shop:top:article:{id}"}


def test_a_key_that_no_row_could_give_is_passed_over(preheat, redis, db):
    db("CREATE TABLE days AS SELECT date '2026-01-01' + g AS day, g * 7 AS total FROM generate_series(1, 20) g")
    wanted = {f"day:{day}": {"total": total} for day, total in db("TABLE days")}
    cache(redis, {**wanted, "day:2026-13-45": {"total": 0}})
    warm_anew(preheat, redis, preheat("learn"))
    assert contents(redis) == wanted
