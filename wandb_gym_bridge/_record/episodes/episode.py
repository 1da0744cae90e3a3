"""The facts of an episode. `labels.py` derives from them all that is said about it."""

import itertools
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from ..._core import phrases, process_state, training_step
from ..._core.clip import new_id
from ..._core.ranking import Merit
from .terms import OTHER_TERM, formula_in

# Whole: the env or a wrapper ended it. Cut: a reset did.
# Unfinished: the env was closed, or the run ended.
Ending = Literal["whole", "cut", "unfinished", "failure"]
Series = tuple[str, bool]  # an env's name, and whether it is being evaluated
Name = Annotated[str, Meta(pattern=r"\A[0-9a-z-]{1,64}\Z")]  # which is safe as that of a file

MAX_NUMBER = 1e250  # so that no sum overflows, which JSON could not hold


_ids = process_state.part(lambda: itertools.count(int(new_id(), 16) >> 1))


def new_episode_id() -> str:
    """Counted up from a random start, as the system's generator is slow for each episode."""
    return f"{next(_ids()):024x}"


@dataclass
class KeptCode:
    """Of an episode in format 1 or 2 whose picture is a pickle. Only `legacy/` draws that."""

    format: int
    folders: list[str]  # the working one, then those to import from
    sources: list[Name]  # the pieces that hold the user's modules


@dataclass(eq=False, kw_only=True)
class Details:
    """What only some episodes keep beside their row: their steps, and their picture.

    Kept files hold these fields, so rename none, and give a new one a default.
    """

    id: Name = field(default_factory=new_episode_id)
    is_first: bool = False  # of its env and phase, or the first of those with a picture
    error: str = ""  # of a failure: its exception's message, or the values that were not finite
    capture: str = ""  # "actions", "poses", "frames", or none
    is_partial: bool = False  # its picture lacks its first steps, as a batch had no room for them
    cameras: list[str] = field(default_factory=list)  # of its MuJoCo model
    versions: dict[str, str] = field(default_factory=dict)  # by module, and of the platform
    kept_code: KeptCode | None = None
    piece_names: list[Name] = field(default_factory=list)
    # What a listing leaves on disk.
    data: bytes = field(default=b"", repr=False)  # the rest of its trace
    step_data: bytes = field(default=b"", repr=False)  # its `StepArrays`

    @property
    def has_picture(self) -> bool:
        return bool(self.capture)

    def values(self) -> dict[str, Any]:
        """Of these fields alone."""
        return {name: getattr(self, name) for name in _DETAILS}

    def alone(self) -> "Details":
        return Details(**self.values())

    def without_data(self) -> "Details":
        return replace(self.alone(), data=b"", step_data=b"")


_DETAILS = [each.name for each in fields(Details)]


@dataclass(eq=False)
class Episode(Details):
    """One row of a `Table`, with its details."""

    name: str  # the env's
    episode: int | None = None
    is_evaluation: bool = False
    count: int = 1  # of the episodes that it stands for. Its numbers are their means
    is_counted: bool | None = None  # in means and rankings. None until `counting.py` has judged
    is_try: bool = False  # of a planner, on an env of its own
    is_cut_with_others: bool = False  # should a reset end it: that of a vector env
    # Of the whole episode, but for a step that failed.
    steps: int = 0
    episode_return: float | None = 0.0
    seen_return: float | None = None  # after its wrappers, where that differs
    first_players_return: float | None = None  # in a zero-sum game
    is_ranked_by_agent: bool = False  # under `record_return=agent`
    sums: dict[str, float] = field(default_factory=dict)  # of each number in `info`
    formula: str = ""  # the text of the `Formula` that makes its return of those
    success: bool | None = None  # at its end
    success_step: int | None = None  # the first that had it
    ending: Ending = "unfinished"
    cause: str = ""  # of its end: "terminated", "truncated", "closed", or the failure
    reason: str = ""  # that the env gave for its end
    no_picture: str = ""  # why it has no capture
    # Where and when it ended.
    time: float = 0.0
    clock: int = 0  # of its last step, by the clock of the run's process, which never goes back
    steps_in_process: int = 0  # that its process's envs had taken
    env_step: int | None = None  # in all of the job's processes
    global_step: int | None = None
    after_step: int | None = None  # with no `global_step`: the last one logged before its end
    awaits_step: bool = False  # the row that gives its step may be yet to come
    job: str = ""  # the name of its folder, once a whole run is opened
    process: str = ""  # an id
    env_index: int | None = None
    worker: int | None = None
    process_rank: int | None = None

    @property
    def series(self) -> Series:
        return self.name, self.is_evaluation

    @property
    def step(self) -> int:
        """The number that `step_label` gives."""
        steps = self.global_step, self.after_step, self.env_step
        return next((step for step in steps if step is not None), 0)

    @property
    def step_label(self) -> str:
        return phrases.step(self.global_step, self.after_step, self.env_step)

    @property
    def score(self) -> float:
        """The return that it is plotted by."""
        if self.first_players_return is not None:
            return self.first_players_return
        return self.episode_return or 0.0

    @property
    def agent_return(self) -> float:
        return self.score if self.seen_return is None else self.seen_return

    @property
    def terms(self) -> dict[str, float]:
        """If there are any, their sum is its return, plus those that wrappers have added."""
        terms = formula_in(self.formula).split(self.episode_return or 0.0, self.sums, self.steps)
        return {name: value for name, value in terms.items() if value or name != OTHER_TERM}

    @property
    def weights(self) -> dict[str, float]:
        return formula_in(self.formula).weights

    @property
    def had_success(self) -> bool:
        return bool(self.success) or self.success_step is not None

    @property
    def merit(self) -> Merit:
        ranked_return = self.agent_return if self.is_ranked_by_agent else self.score
        return Merit(bool(self.success), self.had_success, ranked_return)

    @property
    def outcome(self) -> str:
        if self.success or self.success_step is None:
            return phrases.outcome(self.success)
        return f"succeeded at step {self.success_step}"

    def with_data_of(self, stored: Details) -> "Episode":
        return replace(self, data=stored.data, step_data=stored.step_data)

    def find_step(self) -> None:
        """As far as this process knows it by now."""
        if self.awaits_step:
            self.global_step, self.after_step, is_final = training_step.progress().step_at(
                self.clock
            )
            self.awaits_step = not is_final
