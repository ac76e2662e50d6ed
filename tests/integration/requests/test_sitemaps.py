"""A request tier's URLs from a sitemap, as sites really serve them."""

import gzip
import zlib

import pytest

from support.harness import PEAK, is_sanitized
from support.site import Answer

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
HOST = "https://www.shop.example"


def urlset(paths):
    return DECLARATION + '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">' + "".join(f"<url><loc>{HOST}{path}</loc></url>" for path in paths) + "</urlset>"


def index(paths):
    return DECLARATION + "<sitemapindex>" + "".join(f"<sitemap><loc>{HOST}{path}</loc></sitemap>" for path in paths) + "</sitemapindex>"


def serve(warmer, site, files, **more):
    site.answer = lambda request: (file if isinstance(file, Answer) else Answer(200, file)) if (file := files.get(request.target)) is not None else None
    return warmer.pages(None, url="${APP_URL}", sitemap="/sitemap.xml", concurrency=1, **more)


CLEAN = urlset(["/a?x=1&amp;y=2", "/caf%C3%A9"])
FORMS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "space before the declaration": "\n\n  " + CLEAN,
    "space around urls": CLEAN.replace("<loc>", "<loc>\r\n   ").replace("</loc>", "\n </loc>"),
    "cdata": CLEAN.replace("<loc>", "<loc><![CDATA[").replace("</loc>", "]]></loc>").replace("&amp;", "&"),
    "images and odd dates": CLEAN.replace("<url>", "<url><image:image><image:loc>https://cdn.example/i.png</image:loc></image:image>"
                                                   "<lastmod>0000-00-00 25:61</lastmod><priority>high</priority>"),
    "not escaped, with a fragment": CLEAN.replace("%C3%A9", "é#top"),
    "gzip": gzip.compress(CLEAN.encode()),
    "content-encoding": Answer(200, gzip.compress(CLEAN.encode()), {"Content-Encoding": "gzip"}),
    "text": f"\ufeff{HOST}/a?x=1&y=2 \r\n\r\n{HOST}/café",
    "redirect": Answer(301, "", {"Location": "/moved.xml"}),
    "an index that names itself": index(["/sitemap.xml", "/moved.xml", "/moved.xml"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_urls_on_this_server(warmer, site, redis, form):
    report = warmer("run", serve(warmer, site, {"/sitemap.xml": FORMS[form], "/moved.xml": CLEAN}))
    assert redis.keys() == [b"page:/a?x=1&y=2", b"page:/caf%C3%A9"] and report.counts("planned") == (2,)


def test_urls_are_ranked_by_priority_over_all_files(warmer, site):
    ranked = lambda *pairs: "<urlset>" + "".join(f"<url><priority>{p}</priority><loc>{HOST}/{n}</loc></url>" for n, p in pairs) + "</urlset>"
    files = {"/sitemap.xml": index(["/1.xml", "/2.xml"]), "/1.xml": ranked(("low", 0.1), ("usual", ""), ("high", 0.85)), "/2.xml": ranked(("top", "1.0"), ("next", 0.8))}
    warmer("run", serve(warmer, site, files, tier={"hot_keys": {"top": 4}}))
    assert site.targets[3:] == ["/top", "/high", "/next", "/usual"]


def test_check_and_preview_request_only_the_sitemap(warmer, site):
    plan = serve(warmer, site, {"/sitemap.xml": CLEAN})
    assert warmer("check", plan)["plans"][0]["entries"] == 2 and warmer("preview", plan).counts("keys") == (2,)
    assert site.targets == ["/sitemap.xml"]


def test_a_sitemap_may_be_a_file(warmer, site):
    warmer("run", warmer.pages(None, url="${APP_URL}", sitemap=warmer.write("map.xml.gz", gzip.compress(CLEAN.encode()))))
    assert site.targets == ["/a?x=1&y=2", "/caf%C3%A9"]


def inflating():
    packer = zlib.compressobj(1, wbits=31)
    return packer.compress(b"<urlset>") + b"".join(packer.compress(b" " * (1 << 20)) for _ in range(60)) + packer.flush()


FAULTS = {
    "status 404": lambda: Answer(404),
    "/sitemap.xml:2: it is not well-formed": lambda: CLEAN.replace("&amp;", "&"),
    "not well-formed XML: no element": lambda: CLEAN[:-9],
    "damaged or cut off": lambda: gzip.compress(CLEAN.encode())[:-12],
    "it is no sitemap": lambda: "<html><body>Log in</body></html>",
    "neither an HTTP address": lambda: "Service unavailable",
    "at most 50,000 URLs": lambda: "".join(f"/{i}\n" for i in range(50001)),
    "/sitemap.xml:1: a sitemap has at most 50 MiB": inflating,
    '"/sitemap.xml": a sitemap has at most 50 MiB': lambda: Answer(200, inflating(), {"Content-Encoding": "gzip"}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_sitemap_is_refused_before_any_page(warmer, site, message):
    assert message in warmer("run", serve(warmer, site, {"/sitemap.xml": FAULTS[message]()}), expect=2)["error"]
    assert site.targets == ["/sitemap.xml"]


def test_300_files_of_5000_urls_take_little_memory(warmer, site):
    each = 50 if is_sanitized() else 5000
    part = urlset(f"/FILE/{i}" for i in range(each))
    site.answer = lambda request: Answer(200, index(f"/{i}" for i in range(300)) if request.target == "/sitemap.xml" else part.replace("/FILE", request.target))
    outcome = warmer("preview", warmer.pages(None, url="${APP_URL}", sitemap="/sitemap.xml"), wrapper=["python3", "-c", PEAK])
    assert outcome.counts("keys") == (300 * each,)
    assert is_sanitized() or int(outcome.stderr.split()[-1]) < 64 * 1024


@pytest.mark.parametrize("empty", ["", urlset([]), index([])], ids=["no bytes", "no url", "no sitemap"])
def test_check_refuses_an_empty_sitemap(warmer, site, empty):
    assert "its sitemap lists no URL" in warmer("check", serve(warmer, site, {"/sitemap.xml": empty}), expect=2)["error"]
    assert warmer("check", serve(warmer, site, {"/sitemap.xml": empty}, tier={"allow_empty": True}))["plans"][0]["entries"] == 0
