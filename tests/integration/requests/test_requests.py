"""A request tier: what is sent, where it goes, and what counts as success."""

import base64
import contextlib
import itertools
import ssl

import pytest

from support.harness import Background, make_items, tier
from support.servers import free_port, wait_for
from support.site import Answer, Site
from support.topologies import Certificates


def requests_of(report):
    return report["tiers"][0]["requests"]


def test_it_warms_in_steps_and_in_order_over_kept_connections(warmer, site, redis):
    ids = list(range(200, 0, -1))
    report = warmer("run", warmer.pages(ids, plan={"rollout": [10, 50, 100]}, concurrency=1))
    assert site.targets == [f"/p/{i}" for i in ids]
    assert redis.keys() == sorted(b"page:/p/%d" % i for i in ids)
    assert [step["written"] for step in report["steps"]] == [20, 80, 100]
    assert {request.method for request in site.requests} == {"GET"}
    assert len({request.port for request in site.requests}) == 1
    assert requests_of(report)["patterns"] == [{"pattern": "page:/p/*", "keys": 200, "matched": True}]
    times = requests_of(report)["times"]
    assert len(times) == 10 and all(time["first_seconds"] > 0 and time["repeated_seconds"] > 0 for time in times)
    assert len(site.requests) == 210 and "proof" not in report and report["warnings"] == []


def test_a_second_run_on_a_warm_cache_is_no_alarm_and_shortens_nothing_twice(warmer, redis):
    plan = warmer.pages(range(30))
    warmer("run", plan)
    expiries = redis.each("PEXPIRETIME", redis.keys())
    assert requests_of(warmer("run", plan))["appeared"] == 0
    assert redis.each("PEXPIRETIME", redis.keys()) == expiries


def test_a_url_with_no_placeholder_is_one_request(warmer, site):
    assert warmer("run", warmer.pages(None, url="${APP_URL}")).counts("written") == (1,)
    assert site.targets == ["/"]


def test_check_and_preview_send_no_request(warmer, site):
    plan = warmer.pages(range(5))
    assert warmer("check", plan, env={"APP_URL": site.url})["plans"][0]["entries"] == 5
    report = warmer("preview", plan)
    assert report.counts("keys") == (5,) and report["tiers"][0]["samples"][0]["key"] == "/p/0"
    assert report["tiers"][0]["samples"][0]["ttl"] is None
    assert '"/p/0"      set by the application  (a GET request)' in warmer("preview", plan, text=True).stdout
    del warmer.env["APP_URL"]
    warmer("check", plan)
    assert "APP_URL is not set" in warmer("run", plan, expect=2)["error"]
    assert site.requests == []


def test_an_entry_is_text(warmer, site):
    entries = ["a b", "x/y?z=1#f", "é", "a\r\nX-Injected: 1", "@other.example", "100%"]
    warmer("run", warmer.pages(None, tier={"hot_keys": entries}, url="${APP_URL}/{id}"))
    assert site.targets == ["/a%20b", "/x%2Fy%3Fz%3D1%23f", "/%C3%A9", "/a%0D%0AX-Injected%3A%201", "/%40other.example", "/100%25"]
    assert all("x-injected" not in request.headers for request in site.requests)


@pytest.mark.parametrize("placeholder, entry", [("{id}", ".."), ("{id}", "../admin"), ("{id:rest}", "a/../../admin"),
                                                ("{id:rest}", "%2e%2E/admin"), ("{id:rest}", "..;/admin"), ("{id:rest}", "..\\admin")])
def test_an_entry_cannot_climb_the_path(warmer, site, placeholder, entry):
    plan = warmer.pages(None, tier={"hot_keys": [entry]}, url="${APP_URL}/p/" + placeholder)
    assert "climb" in warmer("check", plan, expect=2)["error"]
    assert "climb" in warmer("run", plan, expect=2)["error"]
    assert site.requests == []


def test_rest_keeps_slashes_and_a_query_and_never_changes_the_host(warmer, site):
    entries = ["/", "/a/b?x=1&y=%20", "c d", "https://other.example/e?f", "@other.example/g"]
    warmer("run", warmer.pages(None, tier={"hot_keys": entries}, url="${APP_URL}{path:rest}"))
    assert site.targets == ["/", "/a/b?x=1&y=%20", "/c%20d", "/e?f", "/@other.example/g"]
    assert {request.headers["host"] for request in site.requests} == {f"127.0.0.1:{site.port}"}


LOG = "".join(f'10.0.0.1 - - [30/Dec/2026:10:00:00 +0000] "{line} HTTP/1.1" 200 5 "-" "x"\n' for line in
              ["GET /p/1", "GET /cart/add/1", "GET /logout", "GET /p/2?ref=a", "POST /p/3", "GET /p/2", "GET /p/../etc"])


def test_a_log_is_never_replayed_unasked(warmer, site):
    log = warmer.write("access.log", LOG)
    assert "not replayed" in warmer("run", warmer.pages({"file": log}, url="${APP_URL}/{path:rest}"), expect=2)["error"]
    assert site.requests == []
    warmer("run", warmer.pages({"file": log, "pattern": '"GET /p/{id:digits}', "each": {"locale": ["en", "de"]}},
                               url="${APP_URL}/{locale}/p/{id}", concurrency=1))
    assert site.targets == ["/en/p/2", "/de/p/2", "/en/p/1", "/de/p/1"]


def test_a_scanner_in_the_log_is_skipped_and_stops_nothing(warmer, site):
    log = warmer.write("access.log", LOG)
    report = warmer("run", warmer.pages({"file": log, "pattern": '"GET /p/{path:rest} HTTP'}, url="${APP_URL}/p/{path}"))
    assert sorted(site.targets) == ["/p/1", "/p/2", "/p/2?ref=a"] and "climb" in report["warnings"][0]


def test_variants_fill_what_browsers_ask_for(warmer, site, redis):
    names = ["accept", "accept-encoding", "user-agent", "cookie", "host"]
    site.answer = lambda request: site.page(request.target + "|" + "|".join(request.headers.get(name, "") for name in names))._replace(
        headers={"Vary": "Accept-Encoding, Accept-Language"})
    headers = {"Host": "shop.example", "Accept": "text/html", "Cookie": "currency=eur", "User-Agent": "Desktop"}
    report = warmer("run", warmer.pages([1], headers=headers, variants=[{"Accept-Encoding": "gzip"}, {"Accept-Encoding": "br", "user-agent": "Phone"}]))
    assert redis.keys() == [b"page:/p/1|text/html|br|Phone|currency=eur|shop.example", b"page:/p/1|text/html|gzip|Desktop|currency=eur|shop.example"]
    assert report.counts("written") == (1,)
    assert len(report["warnings"]) == 1 and '"Accept-Language"' in report["warnings"][0]


def test_it_says_who_it_is_and_keeps_no_cookie(warmer, site, redis):
    def answer(request):
        redis("SET", f"page:session:{len(site.requests)}", "x", "EX", 600)
        return site.page(request.target)._replace(headers={"Set-Cookie": "sid=1"})

    site.answer = answer
    report = warmer("run", warmer.pages(range(20), concurrency=1))
    assert all(request.headers["user-agent"].startswith("preheat/") and "cookie" not in request.headers for request in site.requests)
    assert "leave a session" in report["warnings"][0] and requests_of(report)["appeared"] == 20
    assert min(redis.each("TTL", redis.client.keys("page:session:*"))) > 570


def test_no_secret_is_printed(warmer, site):
    site.answer = lambda request: Answer(500)
    env = {"TOKEN": "s3cr3t-token\n", "KEY": "s3cr3t&s3cr3t-key", "APP_URL": site.url.replace("//", "//user:s3cr3t-password@")}
    plan = warmer.pages(range(3), url="${APP_URL}/p/{id}?a=1&key=${KEY}", headers={"X-Token": "${TOKEN}"})
    outcomes = [warmer(command, plan, "--verbose", env=env, expect=None, text=text) for command in ("check", "preview", "run") for text in (False, True)]
    assert site.requests[0].target == "/p/0?a=1&key=s3cr3t&s3cr3t-key" and site.requests[0].headers["x-token"] == "s3cr3t-token"
    assert site.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"user:s3cr3t-password").decode()
    for broken in ({"TOKEN": "s3cr3t\r\nX: y"}, {"APP_URL": "http://user:s3cr3t/x@host"}, {"APP_URL": "ftp://u:s3cr3t@host"}):
        outcomes.append(warmer("run", plan, env={**env, **broken}, expect=2))
    outcomes.append(warmer("run", warmer.pages([1], url="${APP_URL}/p?key=${KEY}&id={id}"), env=env, expect=2))
    assert "after every placeholder" in outcomes[-1]["error"]
    # Nor one that the plan spells out, whether the plan is sound or not.
    for url, value in ((env["APP_URL"], "s3cr3t"), (env["APP_URL"], ["s3cr3t"]), (env["APP_URL"] + "/{", "s3cr3t"),
                       (env["APP_URL"], "s3cr3t${"), (env["APP_URL"], "s3cr3t\nX: y"), ("http://u:s3cr3t@127.0.0.1:99999", "")):
        outcomes.append(warmer("run", warmer.pages([1], url=url + "/{id}", headers={"X-Token": value}), "--verbose", expect=None))
    assert all("s3cr3t" not in outcome.stdout + outcome.stderr for outcome in outcomes)


@pytest.mark.parametrize("url", ["${APP_URL}/${TOKEN}/p/{id}", "${HOOK_URL}/p/{id}"])
def test_a_variable_in_the_path_is_sent_but_not_printed(warmer, site, url):
    site.answer = lambda request: Answer(500) if request.target.endswith("/1") else None
    env = {"TOKEN": "s3cr3t-token", "HOOK_URL": site.url + "/s3cr3t-token"}
    plan = warmer.pages(range(3), url=url, max_failed=1)
    outcomes = [warmer(command, plan, "--verbose", "--junit", "j.xml", env=env, expect=None, text=text)
                for command in ("check", "preview", "run") for text in (False, True)]
    assert site.targets[0] == "/s3cr3t-token/p/0" and '***/p/1" failed' in outcomes[-1].stderr
    assert all("s3cr3t" not in outcome.stdout + outcome.stderr for outcome in outcomes)
    assert "s3cr3t" not in (warmer.directory / "j.xml").read_text()


def test_a_variable_hides_nothing_outside_the_path(warmer, site, redis):
    redis.client.mset({"localhost:1": "x", "page:/storefront/p/1": "x"})
    env = {"HOST": "localhost", "AREA": "storefront"}
    url = site.url.replace("127.0.0.1", "${HOST}") + "/${AREA}/p/{id}"
    plan = warmer.pages([2], url=url, plan={"name": "localhost-storefront"})
    assert warmer("run", plan, env=env)["plan"] == "localhost-storefront"
    listed = warmer("discover", plan, "--match", "*1", env=env, text=True).stdout
    assert "localhost:1" in listed and "page:/storefront/p/1" in listed


def test_a_step_counts_urls(warmer):
    log = warmer("run", warmer.pages(range(4), plan={"rollout": ["25%", "100%"]})).stderr
    assert "step 1 of 2: requested 1 URL," in log and "step 2 of 2: requested 3 URLs," in log


def test_a_proxy_variable_leads_no_request_elsewhere(warmer, site, own):
    proxy = own(contextlib.closing(Site(None)))
    warmer("run", warmer.pages([1]), env={"http_proxy": proxy.url, "ALL_PROXY": proxy.url, "no_proxy": "", "NO_PROXY": ""})
    assert proxy.requests == [] and site.targets == ["/p/1"]


def test_missing_and_failed_urls_are_counted_apart(warmer, site):
    site.answer = lambda request: {"/p/1": Answer(404), "/p/2": Answer(410), "/p/3": Answer(500)}.get(request.target)
    report = warmer("run", warmer.pages(range(100)))
    assert report.counts("written", "missing", "bad") == (97, 2, 1) and "status 500" in report["warnings"][0]
    assert "max_failed" in warmer("run", warmer.pages(range(99)), expect=3)["error"]
    assert "max_missing" in warmer("run", warmer.pages(range(100), tier={"max_missing": 1}), expect=3)["error"]
    assert "none of its URLs" in warmer("run", warmer.pages([1, 2]), expect=3)["error"]


def test_failures_stop_the_job_early(warmer, site):
    site.answer = lambda request: Answer(403)
    assert "status 403" in warmer("run", warmer.pages(range(50000)), expect=3)["error"]
    assert len(site.requests) < 30


def test_an_application_that_is_not_there_fails_at_once(warmer):
    assert "cannot reach" in warmer("run", warmer.pages(range(9), url=f"http://127.0.0.1:{free_port()}/{{id}}"), expect=1)["error"]


def test_redirects_are_followed_on_this_server_only(warmer, site, own, redis):
    other = own(contextlib.closing(Site(None)))
    moves = {"/p/1": "/new/1", "/p/2": "https://shop.example/new/2?a=b", "/p/3": other.url + "/new/3",
             "/p/4": other.url.replace("127.0.0.1", "localhost") + "/x", "/p/5": "/p/5"}

    def answer(request):
        if request.target.startswith("/p/6"):
            return Answer(302, "", {"Location": request.target + "x"})
        return Answer(301, "", {"Location": moves[request.target]}) if request.target in moves else None

    site.answer = answer
    report = warmer("run", warmer.pages(range(1, 7), headers={"Host": "shop.example"}, max_failed=3))
    assert redis.keys() == [b"page:/new/1", b"page:/new/2?a=b", b"page:/new/3"] and other.requests == []
    assert report.counts("written", "bad") == (3, 3)
    assert [any(words in warning for warning in report["warnings"]) for words in ("another host", "to itself", "after 5")] == [True] * 3


WALLS = {"login": lambda request: Answer(200, f"<form>{request.at}") if request.target.startswith("/login") else
         Answer(302, "", {"Location": "/login?next=" + request.target.replace("/", "%2F")}),
         "maintenance": lambda request: Answer(200, "<h1>Back soon</h1>")}


@pytest.mark.parametrize("wall", WALLS)
@pytest.mark.parametrize("count, match", [(5, None), (5000, "page:*")])
def test_one_page_for_every_url_is_a_failure(warmer, site, redis, wall, count, match):
    redis("SET", "page:old", "x")
    site.answer = WALLS[wall]
    error = warmer("run", warmer.pages(range(count), match=match), expect=3)["error"]
    assert ('redirect to "/login"' if wall == "login" else "very same page") in error
    assert len(site.requests) < 300


def test_one_answer_for_every_url_is_fine_if_it_fills_keys(warmer, site):
    site.answer = lambda request: site.page(request.target)._replace(body="<div id=app></div>")
    assert warmer("run", warmer.pages(range(300))).counts("written") == (300,)


def test_a_first_step_that_leaves_no_key_stops_and_names_what_grew(warmer, site):
    report = warmer("run", warmer.pages(range(100), match="views/*", plan={"rollout": [10, 100]}), expect=3)
    assert '"page:/p/*" (10 keys)' in report["error"] and len(site.requests) == 10


def test_without_match_it_suggests_one_and_touches_no_ttl(warmer, redis):
    report = warmer("run", warmer.pages(range(50), match=None))
    assert report["proof"] == "unproved" and requests_of(report)["suggested_match"] == "page:/p/*"
    assert min(redis.each("TTL", redis.keys())) > 3570


def test_tls_is_checked(warmer, own, redis, tmp_path):
    authority = own(Certificates())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.server)
    secure = own(contextlib.closing(Site(redis, context)))
    url = secure.url + "/p/{id}"
    assert "certificate" in warmer("run", warmer.pages([1], url=url), expect=1)["error"]
    warmer("run", warmer.pages([1], url=url, tls={"ca_file": authority.ca, "server_name": "other.example"}), expect=1)
    assert secure.requests == []
    warmer("run", warmer.pages([1], url=url, tls={"ca_file": authority.ca}))
    assert secure.targets == ["/p/1"]


def test_one_pod_is_reached_by_the_sites_name_and_with_a_client_certificate(warmer, own, redis):
    authority = own(Certificates("DNS:shop.example"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.ca)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(*authority.server)
    secure = own(contextlib.closing(Site(redis, context)))
    url, tls = secure.url + "/p/{id}", {"ca_file": authority.ca, "server_name": "shop.example"}
    warmer("run", warmer.pages([1], url=url, tls=tls), expect=1)
    warmer("run", warmer.pages([2], url=url, tls={**tls, "cert_file": authority.client[0], "key_file": authority.client[1]}))
    assert secure.targets == ["/p/2"]


def test_shards_share_the_urls_and_spread_each_key_once(warmer, site, redis):
    plan = warmer.pages(range(300))
    for job in [warmer.start("run", plan, "--shard", f"{i}/3") for i in range(3)]:
        job.finish()
    assert len(redis.keys()) == 300 and len(site.requests) == 300 + 3 * 10
    assert min(redis.each("TTL", redis.keys())) > 3600 * 0.8 - 60


def test_two_tiers_may_request_one_path_with_other_headers(warmer, site):
    tiers = [{"name": host, "request": {"url": "${APP_URL}/", "headers": {"Host": host}}} for host in ("a", "b")]
    assert warmer("run", warmer.plan(*tiers)).counts("written", "duplicate") == (2, 0)
    assert {request.headers["host"] for request in site.requests} == {"a", "b"}


def test_verify_refresh_and_purge(warmer, site, redis):
    plan = warmer.pages(range(60))
    redis("SET", "other", 1)
    redis("SET", "page:session:1", 1, "EX", 600)
    warmer("run", plan)
    assert warmer("verify", plan).counts("checked", "absent") == (60, 0)
    redis("DEL", *[f"page:/p/{i}" for i in range(20)])
    assert warmer("verify", plan, expect=3).counts("absent") == (20,)
    redis("DEL", "page:/p/5")
    assert requests_of(warmer("refresh", plan))["appeared"] == 1
    site.requests.clear()
    assert "look like sessions" in warmer("purge", plan)["warnings"][0]
    assert warmer("purge", plan).counts("present") == (60,)
    assert warmer("purge", plan, "--yes").counts("removed") == (60,)
    assert redis.keys() == [b"other", b"page:session:1"] and site.requests == []


@pytest.mark.parametrize("command", ["run", "refresh"])
def test_urls_are_not_counted_as_keys(preheat, db, site, command):
    make_items(db, 2)
    pages = {"name": "pages", "request": {"url": site.url + "/p/{id}", "match": "page:*"}, "hot_keys": [1, 2, 3]}
    items = {"name": "items", "key": "item:{id}", "query": "SELECT * FROM items"}
    for tiers, headline, outcome in [([items, pages], "wrote 2 keys and requested 3 URLs", "2 keys written, 3 URLs requested"),
                                     ([{**pages, "hot_keys": [4]}], "requested 1 URL", "1 URL requested")]:
        text = preheat(command, preheat.plan(*tiers), "--termination-log", "outcome", text=True).stdout
        assert f": ok, {headline} in " in text
        assert (preheat.directory / "outcome").read_text().split(", ", 1)[1] == outcome + "\n"


def test_a_word_in_a_path_does_not_make_a_page_a_lock(warmer, redis):
    plan = warmer.pages(None, tier={"hot_keys": ["bike-lock", "password-manager"]})
    assert requests_of(warmer("run", plan))["appeared"] == 2
    assert warmer("purge", plan, "--yes")["warnings"] == [] and redis.keys() == []


def test_a_hook_that_fails_stops_it_between_steps(warmer, site):
    check = f"test $(redis-cli -p {site.redis.port} --scan --pattern 'page:*' | wc -l) -lt 10"
    plan = warmer.pages(range(100), plan={"rollout": [10, 100], "hooks": {"check": ["sh", "-c", check]}, "gate": {"wait": "0s", "window": "100ms"}})
    assert "hooks.check" in warmer("run", plan, expect=3)["error"] and len(site.requests) == 10


def test_a_second_job_waits_for_the_lock(warmer, site, redis):
    site.answer = lambda request: redis.client.blpop("never", 20) and None
    plan = warmer.pages(range(9))
    job = warmer.start("run", plan)
    wait_for(lambda: site.requests)
    warmer.start("run", plan).await_log("another run holds the lock")
    assert len(site.requests) == 1 and job.process.poll() is None


def test_the_deadline_ends_requests_that_hang(warmer, site, redis):
    site.answer = lambda request: redis.client.blpop("never", 20) and None
    assert "deadline" in warmer("run", warmer.pages(range(9)), "--deadline", "300ms", expect=4)["error"]


def test_a_refresh_goes_on_with_other_tiers_when_the_application_fails(warmer, site, redis):
    tiers = [{"name": "down", "request": {"url": f"http://127.0.0.1:{free_port()}/"}}, {"name": "up", "request": {"url": "${APP_URL}/up"}}]
    assert "cannot reach" in warmer("refresh", warmer.plan(*tiers), expect=3)["error"]
    assert redis.keys() == [b"page:/up"]


@pytest.mark.parametrize("stored, code, finding", [('{"id":%d,"name":"item %d"}', 0, "same"), ("<%d %d>", 3, "incompatible")])
def test_a_few_requests_prove_a_sql_tier_on_an_empty_cache(preheat, db, redis, site, stored, code, finding):
    make_items(db, 100)

    def answer(request):
        number = int(request.target[3:])
        redis("SET", f"item:{number}", stored % (number, number), "EX", 600)
        return Answer(200, request.target)

    site.answer = answer
    first = {"name": "first", "request": {"url": site.url + "/p/{id}", "match": "item:*"}, "hot_keys": {"query": "SELECT id FROM items WHERE id <= 5"}}
    report = preheat("run", preheat.plan(first, tier(write={"compare": "require"})), expect=code)
    assert report["tiers"][1]["compare"]["finding"] == finding
    assert len(redis.keys()) == (100 if code == 0 else 5)


def test_a_signal_ends_requests_that_hang(warmer, site, redis):
    site.answer = lambda request: redis.client.blpop("never", 20) and None
    job = warmer.start("run", warmer.pages(range(9)))
    wait_for(lambda: site.requests)
    job.process.terminate()
    assert job.finish(143).counts("written", "pending") == (0, 9)


@pytest.mark.parametrize("fields, message", [
    ({"request": {"url": "http://{host}/"}, "hot_keys": ["a"]}, "must begin with"),
    ({"request": {"url": "http://a.example{tld}/"}, "hot_keys": ["a"]}, "one host"),
    ({"request": {"url": "http://a.example/{id}"}}, "needs hot_keys"),
    ({"request": {"url": "http://a.example/"}, "hot_keys": [1]}, "needs a placeholder"),
    ({"request": {"url": "http://a.example/"}, "query": "SELECT 1"}, "remove query"),
    ({"request": {"url": "http://a.example/", "headers": {"A: b": "c"}}}, "a name has"),
    ({"request": {"url": "http://a.example/", "tls": {"server_name": "b"}}}, "https://"),
    ({"request": {"url": "http://a.example/{id}", "sitemap": "none.xml"}}, "no placeholder"),
    ({"request": {"match": "a"}}, "url is required"),
])
def test_a_faulty_tier_is_refused(offline, fields, message):
    problems = offline("check", offline.plan({"name": "t", **fields}), expect=2)["problems"]
    assert message in problems[0]["message"] and problems[0]["message"].startswith("plan.yaml:")



def test_a_log_gives_each_locale_its_hottest_pages_and_check_sends_nothing(warmer, site, tmp_path):
    hits = ["7", "a%20b", "7", "9", "a%20b", "7"]
    (tmp_path / "access.log").write_text("".join(f'::1 - - "GET /products/{hit}?from=mail HTTP/1.1" 200 5\n' for hit in hits))
    plan = warmer.plan({"name": "pages", "request": {"url": "${APP_URL}/{locale}/p/{id}", "concurrency": 1},
                        "hot_keys": {"file": str(tmp_path / "access.log"), "pattern": '"GET /products/{id}', "top": 2,
                                     "each": {"locale": ["en", "de"]}}})
    assert warmer("check", plan)["plans"][0]["entries"] == 4 and site.requests == []
    warmer("run", plan)
    assert site.targets == ["/en/p/7", "/de/p/7", "/en/p/a%20b", "/de/p/a%20b"]


def test_the_headline_counts_urls_and_not_keys(warmer):
    assert "plan: ok, requested 3 URLs in" in warmer("run", warmer.pages([1, 2, 3]), text=True).stdout


def test_verify_allows_for_a_client_that_only_writes(warmer, redis):
    plan = warmer.pages(range(100))
    warmer("run", plan)
    numbers = itertools.count()
    with Background(lambda: redis("SET", f"page:other:{next(numbers)}", 1, "EX", 600), pause=0.05):
        assert warmer("verify", plan).counts("checked", "absent") == (100, 0)


def test_a_tier_that_is_left_out_needs_no_database_and_draws_no_warning(warmer, redis):
    pages = {"name": "pages", "request": {"url": "${APP_URL}/p/{id}", "match": "page:*"}, "hot_keys": [1, 2]}
    plan = warmer.plan(tier(ttl={"base": "2s"}), pages, blooms=[{"key": "ids", "query": "SELECT 1"}])
    job = warmer.start("refresh", plan, "--tier", "pages", "--every", "1m", "--verbose")
    job.await_log("pass 1: ")
    assert "warning" not in job.log and redis.keys() == [b"page:/p/1", b"page:/p/2"]


@pytest.mark.parametrize("fields", [{"url": "${APP_URL}/p/{id}?key=${TOKEN}"}, {"headers": {"X-Key": "Key ${TOKEN}"}},
                                    {"variants": [{"X-Key": "Key ${TOKEN}"}]}])
def test_a_secret_in_the_applications_keys_is_not_printed(warmer, site, redis, fields):
    site.answer = lambda request: site.page("zq?warm-bypass:" + request.target.split("?")[0])
    outcome = warmer("run", warmer.pages(range(20), **fields), "--verbose", env={"TOKEN": "zq?warm-bypass"})
    assert b"page:zq?warm-bypass:/p/1" in redis.keys() and requests_of(outcome)["patterns"][0]["pattern"] == "page:*:/p/*"
    assert "bypass" not in outcome.stdout + outcome.stderr


def amid_requests(warmer, site, action):
    """Runs 40 requests, one at a time, and acts before the 31st is answered."""
    def answer(request):
        if len(site.requests) == 31:
            action()
    site.answer = answer
    return warmer("run", warmer.pages(range(40), concurrency=1), expect=None)


def test_pages_are_requested_again_after_redis_restarts(warmer, site, redis):
    outcome = amid_requests(warmer, site, lambda: (redis.stop(), redis.start()))
    assert outcome["exit_code"] == 0 and "writing them again" in outcome.stderr and len(redis.keys()) == 40


@pytest.mark.parametrize("command", ["FLUSHDB", "FLUSHALL"])
def test_a_flush_amid_the_requests_fails(warmer, site, redis, command):
    outcome = amid_requests(warmer, site, lambda: redis(command))
    assert outcome["exit_code"] == 3 and "Redis was flushed" in outcome["error"] and len(redis.keys()) < 40


def test_a_flush_of_another_database_amid_the_requests_passes(warmer, site, redis):
    flush = redis.client.pipeline().execute_command("SELECT", 1).flushdb().execute_command("SELECT", 0)
    assert amid_requests(warmer, site, flush.execute)["exit_code"] == 0
    assert redis.calls("flushdb") == 1 and len(redis.keys()) == 40


def test_nor_is_an_evicted_lock_taken_for_a_flush(warmer, site, redis):
    def evict_and_flush():
        redis("CONFIG", "SET", "maxmemory-policy", "volatile-ttl")
        elsewhere = lambda *command: redis.client.pipeline().execute_command("SELECT", 1).execute_command(*command).execute_command("SELECT", 0).execute()
        elsewhere("SET", "ballast", "x" * 4_000_000, "EX", 100)
        redis("CONFIG", "SET", "maxmemory", redis.client.info()["used_memory"] - 2_000_000)
        wait_for(lambda: redis.client.info()["evicted_keys"] > 0)
        redis("CONFIG", "SET", "maxmemory", 0)
        redis.client.delete("none", *redis.client.keys("preheat:lock:*"))  # if the ballast's eviction spared it
        elsewhere("FLUSHDB")
    assert amid_requests(warmer, site, evict_and_flush)["exit_code"] == 0 and redis.calls("flushdb") == 1
