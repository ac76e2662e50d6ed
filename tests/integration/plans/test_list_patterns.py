"""What a pattern finds in real logs and exports, and the warnings about a list."""

import gzip

import pytest
from support.harness import item_keys, make_items, tier

SLUGS = ["/p/green-tea-12", "/p/mug-7", "/p/set-6-cups-44"]
UUID = "a0eebc99-9c0b-4ef8-bb6d-123456789012"
BALANCER = ('https 2026-07-02T22:23:00.186641Z app/shop-balancer/50dc6c495c0c9188 192.0.2.1:2817 10.0.0.1:80 0.086 0.048 0.037 '
            '200 200 0 57 "GET https://shop.example:443%s HTTP/1.1" "curl/8.0"')
CLOUDFRONT = """#Version: 1.0
#Fields: date time sc-bytes cs-method cs-uri-stem sc-status cs(Referer) cs(User-Agent) cs-uri-query
2026-03-01\t01:00:00\t10\tGET\t/products/7\t200\t-\tA%20"B\t-
2026-03-01\t01:00:01\t99\tGET\t/cart\t200\thttps://shop.example/products/9\tA\t-
2026-03-01\t01:00:02\t1\tGET\t/products/12\t200\thttps://shop.example/products/9\tA\tx=1
2026-03-01\t01:00:03\t1\tGET\t/products/12\t200\t-\tA\t-
"""
IIS = """#Software: Microsoft Internet Information Services 10.0\r
#Fields: date time cs-method cs-uri-stem cs(Referer) sc-status\r
2026-03-01 01:00:00 GET /products/7 - 200\r
2026-03-01 01:00:01 GET /cart https://shop.example/products/9 200\r
#Fields: date cs(Referer) cs-method cs-uri-stem sc-status\r
2026-03-01 https://shop.example/products/9 GET /products/12 200\r
2026-03-01 - GET /products/12 200\r
"""


def requests(*paths):
    return [f'192.0.2.1 - - [10/Oct/2026:13:55:36 +0000] "GET {path} HTTP/1.1" 200 5 "-" "curl"' for path in paths]


def plan_of(preheat, content, file="k.log", **fields):
    text = "\n".join(content) + "\n" if isinstance(content, list) else content
    return preheat.plan(tier(hot_keys={"file": preheat.write(file, text), **fields}))


def checked(preheat, *arguments, **fields):
    return preheat("check", plan_of(preheat, *arguments, **fields))["plans"][0]["lists"][0]


@pytest.mark.parametrize("pattern, lines, entries", [
    ("/p/{slug}-{id}", SLUGS, ["12", "7", "44"]),
    ("/p/{slug}-{id}.html", [slug + ".html" for slug in SLUGS], ["12", "7", "44"]),
    ("/p/{slug}-{id}", [f"/p/mug-{UUID}", f"/p/green-tea-{UUID}", "/p/mug-x-y"], [UUID, "x-y"]),
    ("/p/{id}-{slug}", ["/p/44-tea-6", "/p/a-b-7"], ["44", "a"]),
    ("/p/{slug}-{id:digits}", [*SLUGS, "/p/set-6-cups", "/p/mug-8x", "/p/a-b-9.json?c-1"], ["12", "7", "44", "9"]),
    ("/p/{slug}-{id:digits}-{colour}", ["/p/green-tea-12-dark-red"], ["12"]),
    ("/p/{slug}-{n:digits}-{id:digits}.x", ["/p/" + "1-" * 30_000, "/p/a-1-2.x"], ["2"]),
    ("/products/{id:digits}", ["/products/7.json", "/products/44-tea-pot", "/products/12", "/products/550e8400", "/products/new"],
     ["7", "44", "12"]),
    ('"GET /products/{id}', [BALANCER % "/products/7", BALANCER % "/old/products/8", *requests("/products/9")], ["7", "9"]),
    ('"GET /products/{id} HTTP/1.1" 200', requests("/products/7?a=/b&c", "/products/8", "/products/9/x?y"), ["7", "8"]),
    ('"GET /p/{id}.html HTTP', requests("/p/a.b.html?x", "/p/c.htmlx"), ["a.b"]),
    ('"GET /p?id={id} HTTP/1.1" 200', requests("/p?id=7&x=1"), ["7"]),
    ("/p/{id}", [r'{"log":"\"GET /p/sku-1\" 200"}', r'{"u":"\/p\/caf\u00e9\ud83d\ude00\/x"}', r'{"log":"/p/b\n"}', r"/p/c\x22", r"/p/CORP\tom"],
     ["sku-1", "café😀", "b", "c", r"CORP\tom"]),
    (r"\/p\/{id}", [r'{"u":"\/p\/a"}', r'{"u":"\/p\/b\/c"}'], ["a", "b"]),
    ('"GET /{id:rest}', [*requests("/", "/a/b%2Fc?d=%20&e", "/", "/?page=2", "/Bob's"), BALANCER % "/"], ["/", "a/b%2Fc?d=%20&e", "?page=2", "Bob's"]),
    ('"GET {id:rest} HTTP/1.1" 200', requests("/a/b?c", "/", "https://shop.example"), ["/", "/a/b?c"]),
    ('"GET /docs/{id:rest}', requests("/docs/", "/docs/a/", "/"), ["a/"]),
    ('"url":"{id:rest}', [r'{"url":"\/a\/b?c=1\u0026d=%41","x":"/y"}'], ["/a/b?c=1&d=%41"]),
    ("/{id:rest}", ["https://shop.example/a/b", "https://shop.example/", "/a/b#top"], ["a/b", "/"]),
])
def test_what_a_pattern_finds(offline, pattern, lines, entries):
    assert checked(offline, lines, pattern=pattern)["first"] == entries


def test_the_column_s_type_says_where_a_slug_ends(preheat, db, redis):
    make_items(db, 50)
    preheat("run", plan_of(preheat, SLUGS, pattern="/p/{slug}-{id}"))
    assert set(redis.keys()) == set(item_keys([12, 7, 44]))
    redis("FLUSHALL")
    db("DROP TABLE items; CREATE TABLE items AS SELECT unnest('{sku-7,7}'::text[]) AS id")
    preheat("run", plan_of(preheat, ["/p/en-sku-7"], pattern="/p/{language}-{id}"))
    assert redis.keys() == [b"item:sku-7"]


@pytest.mark.parametrize("pattern, words", [("/p/{id:int}", "{id:int} has an unknown kind"), ("{id:digits}/{id}", "twice")])
def test_a_wrong_kind_is_refused(offline, pattern, words):
    assert words in offline("check", plan_of(offline, SLUGS, pattern=pattern), expect=2)["error"]


@pytest.mark.parametrize("log", [CLOUDFRONT, IIS, gzip.compress(CLOUDFRONT.encode())], ids=["cloudfront", "iis", "gzip"])
def test_a_log_with_a_header_is_read_by_it(offline, log):
    for fields in ({}, {"from": "cs-uri-stem"}, {"pattern": "GET /products/{id} 200" if log != IIS else "GET /products/{id}"}):
        assert checked(offline, log, **{"pattern": "/products/{id}", **fields})["first"] == ["12", "7"]
    assert checked(offline, log, pattern="/products/{id}", **{"from": "cs(Referer)"})["first"] == ["9"]
    error = offline("check", plan_of(offline, log, pattern="/products/{id}", **{"from": "path"}), expect=2)["error"]
    assert error.startswith("k.log:2: the log has no field path") and "cs-uri-stem" in error


def test_a_log_s_field_can_rank(offline):
    assert checked(offline, CLOUDFRONT, pattern="/products/{id}", rank_by="sc-bytes", **{"from": "cs-uri-stem"})["first"] == ["7", "12"]


def test_a_long_line_that_does_not_match_is_shown_from_its_url(offline):
    for pattern in ('"GET /products/{id}', "/products/{id}"):
        error = offline("check", plan_of(offline, [BALANCER % "/product/7"], pattern=pattern), expect=2)["error"]
        assert "GET https://shop.example:443/product/7" in error


@pytest.mark.parametrize("between", ["", "\n"])
def test_a_sitemap_gives_all_its_urls(offline, between):
    urls = between.join(f"<url><loc>https://shop.example/p/{n}</loc><image:loc>https://shop.example/p/0/{n}.jpg</image:loc></url>"
                        for n in range(1, 3001))
    for pattern in ("/p/{id}", "/p/{id}</loc>", "/p/{id:rest}"):
        found = checked(offline, f'<?xml version="1.0"?><urlset>{urls}</urlset>', pattern=pattern)
        assert (found["entries"], found["first"]) == (3000, list("12345"))
    odd = "<url><loc>https://a.example/b?c&amp;d</loc></url><url><loc><![CDATA[https://a.example/e]]></loc></url>"
    assert checked(offline, odd, "s.xml", pattern="a.example{id:rest}")["first"] == ["/b?c&d", "/e"]


@pytest.mark.parametrize("cell", ["#N/A", "NaN", "#DIV/0!", "-", "NULL"])
def test_a_mark_for_no_number_is_an_empty_count(offline, cell):
    report = offline("check", plan_of(offline, f"views,id\n1,b\n{cell},a\n2,c\n", "k.csv", rank_by="views"))
    assert report["plans"][0]["lists"][0]["first"] == list("cba")
    assert report["warnings"] == ["k.csv:3: views is empty, so rank_by counts it as 0 (1 row in all)"]


@pytest.mark.parametrize("file, content, fields, words", [
    ("k.txt", "1\n#sale\n", {}, "is read as a comment"),
    ("k.csv", "id,n\n1,2\n\nname,a,b\n", {}, "begins a second table"),
    ("k.jsonl", '{"id":1}\n{"x":2}\n', {}, "without the entry's fields"),
    ("k.jsonl", '{"u":"/p/1"}\n{"u\n', {"from": "u", "pattern": "/p/{id}"}, "passed over 1 line, the first at"),
    ("k.log", "/p/1\n" + "x" * 70_000 + "\n", {"pattern": "/p/{id}"}, "passed over 1 line of more than"),
], ids=range(5))
def test_a_warning_about_a_list_is_in_the_report(preheat, db, file, content, fields, words):
    make_items(db, 1)
    for command in ("check", "run"):
        report = preheat(command, plan_of(preheat, content, file, **fields))
        assert sum(words in warning for warning in report["warnings"]) == 1 == report.stderr.count(words)
