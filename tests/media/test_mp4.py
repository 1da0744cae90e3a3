import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wandb_gym_bridge._media.mp4 import NotWhole, count_frames

from ..support.video import mp4

pytestmark = pytest.mark.once
PADDING = 12


@pytest.mark.parametrize("options", [(), ("-movflags", "+faststart")])
def test_no_prefix_of_a_file_passes_for_whole(options):
    data = mp4(0, options)[:-PADDING]
    assert count_frames(data) == 3
    for size in range(len(data)):
        with pytest.raises(NotWhole):
            count_frames(data[:size])


def test_a_fragmented_file_is_whole_with_no_count():
    assert count_frames(mp4(0, ("-movflags", "frag_keyframe+empty_moov"))) is None


@given(st.integers(0, 1400), st.binary(min_size=1, max_size=8))
def test_damage_raises_nothing_but_not_whole(offset, junk):
    with contextlib.suppress(NotWhole):
        count = count_frames(mp4()[:offset] + junk + mp4()[offset + len(junk) :])
        assert count is None or count > 0
