"""rediss://: whom preheat trusts, and how it proves who it is."""

import socket
import ssl

import pytest
from support.harness import item_keys, make_items
from support.servers import wait_for
from support.topologies import Certificates, Cluster, SentinelGroup, TlsRedis
from support.tour import KEYS, tour, tour_plan


@pytest.fixture(scope="module")
def certificates():
    with Certificates("DNS:localhost,DNS:cache.test") as made:
        yield made


@pytest.fixture
def start_server(preheat, own, certificates):
    def start(*options):
        server = own(TlsRedis(certificates, *options))
        preheat.env["PREHEAT_REDIS_URL"] = f"rediss://localhost:{server.tls_port}"
        return server
    return start


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
def test_every_command_with_a_client_certificate(preheat, db, start_server, certificates, own, protocol):
    server = start_server("--tls-auth-clients", "yes", "--tls-protocols", protocol)
    tour(preheat, db, server, redis={"tls": {"ca_file": certificates.ca, "cert_file": certificates.client[0],
                                             "key_file": certificates.client[1]}})
    stranger = own(Certificates()).client
    for identity in [{}, {"cert_file": stranger[0], "key_file": stranger[1]}]:
        plan = preheat.plan(redis={"tls": {"ca_file": certificates.ca, **identity}})
        assert "client certificate" in preheat("run", plan, expect=1)["error"]


def test_the_system_authorities_serve_unless_one_is_given(preheat, db, start_server, certificates, own):
    server = start_server()
    make_items(db, 10)
    report = preheat("run", preheat.plan(), expect=1)
    assert "certificate was refused" in report["error"] and "ca_file" in report["hint"]
    system = {"SSL_CERT_FILE": certificates.ca}
    plan = preheat.plan(redis={"tls": {"ca_file": own(Certificates()).ca}})
    assert "certificate was refused" in preheat("run", plan, env=system, expect=1)["error"]
    assert server.keys() == []
    preheat("run", preheat.plan(), env=system)
    assert len(server.keys()) == 10


@pytest.mark.parametrize("host, name, refusal", [
    ("127.0.0.1", None, "IP address mismatch"), ("localhost", "other.test", "hostname mismatch"), ("127.0.0.1", "cache.test", None),
])
def test_the_host_name_is_checked(preheat, db, start_server, certificates, host, name, refusal):
    server = start_server()
    make_items(db, 10)
    plan = preheat.plan(redis={"tls": {"ca_file": certificates.ca, **({"server_name": name} if name else {})}})
    report = preheat("run", plan, "--redis", f"rediss://{host}:{server.tls_port}", expect=1 if refusal else 0)
    assert len(server.keys()) == (0 if refusal else 10)
    assert not refusal or (refusal in report["error"] and "server_name" in report["hint"])


@pytest.mark.parametrize("host, tls, sent", [("localhost", {}, "localhost"), ("127.0.0.1", {}, None),
                                             ("127.0.0.1", {"server_name": "cache.test"}, "cache.test")])
def test_the_name_is_sent_for_sni(preheat, own, certificates, host, tls, sent):
    """Redis ignores SNI, so the listener is OpenSSL's own, and turns every name down."""
    names = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificates.server)
    context.sni_callback = lambda _, name, __: names.append(name) or ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
    listener = own(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(60)
    job = preheat.start("run", preheat.plan(redis={"tls": {"ca_file": certificates.ca, **tls}}),
                        "--redis", f"rediss://{host}:{listener.getsockname()[1]}")
    with pytest.raises(ssl.SSLError):
        context.wrap_socket(listener.accept()[0], server_side=True)
    refusal = job.finish(1)["error"]
    assert names == [sent] and "unrecognized name" in refusal and "client certificate" not in refusal


def test_files_that_cannot_be_used_are_named(preheat, start_server, certificates):
    start_server()
    for tls, field in [({"ca_file": "absent.pem"}, "ca_file"), ({"cert_file": "plan.yaml", "key_file": "plan.yaml"}, "cert_file"),
                       ({"cert_file": certificates.client[0], "key_file": certificates.server[1]}, "key_file")]:
        assert f"redis.tls.{field}" in preheat("run", preheat.plan(redis={"tls": tls}), expect=1)["error"]


def test_the_wrong_scheme_gets_a_hint(preheat, start_server):
    server = start_server()
    plan = preheat.plan(redis={"timeout": "500ms"})
    for url, hint in [(f"redis://localhost:{server.tls_port}", "takes rediss://"), (f"rediss://localhost:{server.port}", "takes redis://")]:
        report = preheat("run", plan, "--redis", url, expect=None)
        assert report.code in (1, 4) and hint in report["hint"]


def test_large_values_survive_a_cut_connection(preheat, db, start_server, certificates):
    server = start_server()
    make_items(db, 300, 100000)
    job = preheat.start("run", preheat.plan(redis={"tls": {"ca_file": certificates.ca}, "max_keys_per_second": 400}))
    wait_for(lambda: server.calls("setex") > 10)
    assert server("CLIENT", "KILL", "TYPE", "normal") >= 1
    job.finish()
    assert server.keys() == item_keys(range(1, 301))
    preheat("verify", "plan.yaml")


def test_a_cluster_that_announces_addresses_is_checked_against_server_name(preheat, db, own, certificates):
    cluster = own(Cluster(tls=certificates))
    preheat.env["PREHEAT_REDIS_URL"] = cluster.url.replace("127.0.0.1", "localhost")
    assert "server_name" in preheat("run", tour_plan(preheat, db, redis={"tls": {"ca_file": certificates.ca}}), expect=1)["hint"]
    preheat("run", tour_plan(preheat, db, redis={"tls": {"ca_file": certificates.ca, "server_name": "cache.test"}}))
    assert cluster.keys() == KEYS
    preheat("verify", "plan.yaml")


def test_sentinels_are_reached_with_the_same_settings(preheat, db, own, certificates):
    group = own(SentinelGroup(tls=certificates))
    preheat.env["PREHEAT_REDIS_URL"] = "rediss://unused"
    refusal = preheat("run", tour_plan(preheat, db, redis={"sentinel": group.settings}), expect=1)["error"]
    assert "the sentinel at" in refusal and "certificate was refused" in refusal
    plan = tour_plan(preheat, db, redis={"sentinel": group.settings, "tls": {"ca_file": certificates.ca, "server_name": "cache.test"}})
    assert preheat("run", plan)["not_checked"] == [] and group.keys() == KEYS
