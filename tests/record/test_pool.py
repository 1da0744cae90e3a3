"""What Ray's relay makes of many workers' slices. It needs no Ray."""

import io
import random
from types import SimpleNamespace

import pytest

from wandb_gym_bridge._record.episodes import contenders
from wandb_gym_bridge._record.episodes.episode import Episode
from wandb_gym_bridge._record.episodes.slice import Slice
from wandb_gym_bridge._record.episodes.tally import Tally
from wandb_gym_bridge._record.relay import pool, sending
from wandb_gym_bridge._record.storage import slice_file
from wandb_gym_bridge._transport.ray.far_clock import FarClock, Times, times

pytestmark = pytest.mark.once
TARGET = SimpleNamespace(outbox=SimpleNamespace(folder="run"))


class Link:
    """A worker's end, which calls the pool in this process."""

    is_exiting = False

    def __init__(self):
        self.pictures = 0
        self.pieces = 0
        self.between_calls = lambda: None
        self._shared = {}

    def ask(self, function, *args):
        if self.is_exiting:
            return None
        answer = function(*args)
        self.between_calls()
        return answer

    def tell(self, function, run, encoded, pieces):
        self.pictures += sum(bool(each.data) for each in decoded(encoded).episodes())
        self.pieces += len(pieces)
        function(run, encoded, pieces)

    def swap(self, key, value):
        earlier = self._shared.get(key)
        self._shared[key] = value
        return earlier

    def clocks_ahead(self):
        return Times(0, 0.0)

    def send(self, returns, at):
        slice_ = Slice.of([episode(each, at + n / 1e6) for n, each in enumerate(returns)])
        sending.send(self, TARGET, slice_, lambda names: dict.fromkeys(names, b"model"))


def episode(episode_return, time):
    facts = {"steps": 5, "ending": "whole", "piece_names": ["model"], "data": b"picture"}
    facts.update(time=time, clock=round(time * 1e9))
    return Episode("Env", capture="poses", episode_return=episode_return, **facts)


def decoded(encoded):
    return slice_file.decode(io.BytesIO(encoded)).slice


def taken():
    (encoded,) = pool.take("run").slices
    return decoded(encoded).judged()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pool, "time", clock)
    monkeypatch.setattr(contenders.SpareTime, "pays_for", lambda *_: False)  # as in a long run
    return clock


@pytest.mark.parametrize("most", [1, 10**6], ids=["ties", "all differ"])
def test_a_thousand_workers_send_all_numbers_few_pictures_and_one_model(clock, most):
    generator = random.Random(0)
    link = Link()
    returns = []
    for _ in range(1000):
        clock.now += 3 / 1000
        own = [float(generator.randint(0, most)) for _ in range(3)]
        returns += own
        link.send(own, clock.now)
    slice_ = taken()
    tally = Tally.of(slice_.table)
    assert (tally.count, tally.totals["return"]) == (3000, sum(returns))
    assert slice_.table.score.tolist() == returns
    winners = slice_.pictured().winners()
    assert (winners["best"].score, winners["worst"].score) == (max(returns), min(returns))
    assert winners["last"].time > 3 - 2 * pool.NEWER_SECONDS
    assert {each.data for each in slice_.details.values()} == {b"picture"}
    assert sum(each.is_first for each in slice_.details.values()) == 1
    assert link.pictures < 60
    assert link.pieces == 1
    assert pool.pieces(["model"]) == {"model": b"model"}


def test_an_interval_that_ends_between_a_workers_two_calls_keeps_true_numbers(clock):
    link = Link()
    link.send([1.0, 9.0], 0)
    link.between_calls = taken
    link.send([4.0, 6.0], 1)
    winners = taken().winners()
    assert (winners["best"].score, winners["worst"].score) == (6, 4)
    assert not winners["best"].has_picture


def test_workers_that_exit_send_all_their_pictures_and_the_model_once(clock):
    link = Link()
    link.is_exiting = True
    link.send([1.0, 9.0], 0)
    link.send([4.0, 6.0], 1)
    assert (link.pictures, link.pieces, len(taken())) == (4, 1, 4)


def test_the_pieces_that_were_used_longest_ago_make_room(monkeypatch):
    monkeypatch.setattr(pool, "PIECES_BYTES", 2)
    pieces = pool._Pieces()
    pieces.add("a", b"a")
    pieces.add("b", b"b")
    assert pieces.lacking(["a", "c"]) == {"c"}
    pieces.add("c", b"c")
    assert list(pieces.by_name) == ["a", "c"]


def test_a_far_clock_is_read_to_within_its_round_trip():
    def read():
        here = times()
        return Times(here.clock + 10**12, here.wall - 600)

    far = FarClock()
    before = times()
    far.measure(read)
    took = times().clock - before.clock
    assert abs(far.ahead.clock - 10**12) <= took
    assert abs(far.ahead.wall + 600) <= took / 1e9 + 1e-3
