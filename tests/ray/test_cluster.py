"""The tests' own cluster."""

import psutil
import ray


def test_both_raylets_are_on_loopback(driver):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2


def test_their_servers_listen_on_loopback_alone(driver):
    """With no other network, as in CI, a node's address is 127.0.0.1 whatever it listens on."""
    children = psutil.Process().children(recursive=True)
    servers = [child for child in children if child.name() in ("raylet", "gcs_server")]
    sockets = [each for server in servers for each in server.net_connections()]
    addresses = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert len(servers) == 3
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
