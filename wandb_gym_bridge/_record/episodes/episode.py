"""The facts of an episode. `labels.py` derives from them all that is said about it."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from msgspec import Meta

from ..._core import phrases, training_step
from ..._core.clip import new_id
from ..._core.ranking import Merit

# Whole: the env or a wrapper ended it. Cut: a reset did.
# Unfinished: the env was closed, or the run ended.
Ending = Literal["whole", "cut", "unfinished", "failure"]
Series = tuple[str, bool]  # an env's name, and whether it is being evaluated
Name = Annotated[str, Meta(pattern=r"\A[0-9a-z-]{1,64}\Z")]  # which is safe as that of a file


@dataclass
class KeptCode:
    """Of an episode in format 1 or 2 whose picture is a pickle. Only `legacy/` draws that."""

    format: int
    folders: list[str]  # the working one, then those to import from
    sources: list[Name]  # the pieces that hold the user's modules


@dataclass(eq=False)
class Episode:
    """Kept files hold these fields, so rename none, and give a new one a default."""

    name: str  # the env's
    episode: int | None = None
    capture: str = ""  # "actions", "poses", "frames", or none
    id: Name = field(default_factory=new_id)
    is_evaluation: bool = False
    is_first: bool = False  # of its env and phase, or the first of those with a picture
    # Of the whole episode, but for a step that failed.
    steps: int = 0
    episode_return: float | None = 0.0
    seen_return: float | None = None  # after its wrappers, where that differs
    first_players_return: float | None = None  # in a zero-sum game
    terms: dict[str, float] = field(default_factory=dict)  # whose sum is its return
    weights: dict[str, float] = field(default_factory=dict)  # of those, where that is not 1
    is_ranked_by_agent: bool = False  # under `record_return=agent`
    success: bool | None = None  # at its end
    success_step: int | None = None  # the first that had it
    ending: Ending = "unfinished"
    cause: str = ""  # of its end: "terminated", "truncated", "closed", or the failure
    reason: str = ""  # that the env gave for its end
    # Where and when it ended.
    time: float = 0.0
    clock: int = 0  # of its last step, by the clock of the run's process
    steps_in_process: int = 0  # that its process's envs had taken
    env_step: int | None = None  # in all of the job's processes
    global_step: int | None = None
    after_step: int | None = None  # with no `global_step`: the last one logged before its end
    awaits_step: bool = False  # the row that gives its step may be yet to come
    process: str = ""  # an id
    env_index: int | None = None
    worker: int | None = None
    process_rank: int | None = None
    # Its picture, and what rendering that takes.
    no_picture: str = ""  # why it has no capture
    cameras: list[str] = field(default_factory=list)  # of its MuJoCo model
    versions: dict[str, str] = field(default_factory=dict)  # by module, and of the platform
    kept_code: KeptCode | None = None
    piece_names: list[Name] = field(default_factory=list)
    # What a listing leaves on disk.
    data: bytes = field(default=b"", repr=False)  # the rest of its trace
    step_data: bytes = field(default=b"", repr=False)  # its `StepArrays`

    @property
    def series(self) -> Series:
        return self.name, self.is_evaluation

    @property
    def has_picture(self) -> bool:
        return bool(self.capture)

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

    def without_data(self) -> "Episode":
        return replace(self, data=b"", step_data=b"")

    def with_data_of(self, stored: "Episode") -> "Episode":
        return replace(self, data=stored.data, step_data=stored.step_data)

    def without_picture(self, why: str) -> "Episode":
        return replace(self, capture="", no_picture=why, piece_names=[], data=b"")

    def find_step(self) -> bool:
        """As far as this process knows it by now. Returns whether that is news."""
        if not self.awaits_step:
            return False
        step = training_step.progress().step_at(self.clock)
        is_news = step.is_final or step.after != self.after_step
        self.global_step = step.number
        self.after_step = step.after
        self.awaits_step = not step.is_final
        return is_news
