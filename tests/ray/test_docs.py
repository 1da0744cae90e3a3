import pytest

from ..support.docs import examples

pytestmark = pytest.mark.needs("ray")


@pytest.mark.parametrize(("index", "keys"), [(0, ["videos/best", "videos/worst"]), (1, ["videos"])])
def test_an_example(cluster, scripts, index, keys):
    scripts.run(examples("docs/ray.md")[index], header="", env={"RAY_ADDRESS": cluster.address})
    assert [upload.key for upload in scripts.stored.videos] == keys
