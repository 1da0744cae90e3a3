import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wandb_gym_bridge._media.probe import Unfit, probe

from ..support.video import PLAYABLE, mp4

pytestmark = pytest.mark.once
PADDING = 12


def probed(data):
    Path("a.mp4").write_bytes(data)
    return probe("a.mp4")


@pytest.mark.parametrize("options", [(), PLAYABLE])
def test_no_prefix_of_a_file_passes_for_whole(options):
    data = mp4(0, options)[:-PADDING]
    assert probed(data).frames == 3
    for size in range(len(data)):
        with pytest.raises(Unfit):
            probed(data[:size])


def test_a_fragmented_file_is_counted_and_is_finished_only_by_its_trailer():
    data = mp4(0, ("-g", "1", "-movflags", "frag_keyframe+empty_moov"))
    whole, paused = probed(data), probed(data[: data.rindex(b"moof") - 4])
    assert (whole.frames, whole.finished) == (3, True)
    assert (paused.frames, paused.finished) == (2, False)


@given(st.integers(0, 1400), st.binary(min_size=1, max_size=8))
def test_damage_raises_nothing_but_unfit(offset, junk):
    with contextlib.suppress(Unfit):
        assert probed(mp4()[:offset] + junk + mp4()[offset + len(junk) :]).frames > 0
