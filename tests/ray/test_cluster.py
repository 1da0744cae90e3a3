"""The tests' own cluster."""

import ray


def test_both_raylets_are_on_loopback(driver):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
