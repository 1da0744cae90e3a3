"""What is known of an episode without drawing it."""

from dataclasses import dataclass, field
from typing import Literal

from .._core.ranking import OUTCOMES

# Whole: the env or a wrapper ended it. Cut: a reset came sooner.
# Unfinished: the env was closed, or the run ended.
Ending = Literal["whole", "cut", "unfinished", "failure"]


@dataclass(eq=False)
class Episode:
    """All that is known without unpickling. Kept files hold these fields, so rename none."""

    name: str  # the env's
    episode: int | None = None
    capture: str = ""  # "actions", "poses", "snapshots", or none
    is_evaluation: bool = False
    is_first: bool = False  # of its env and phase
    # Of the whole episode, but for a step that failed.
    steps: int = 0
    episode_return: float | None = 0.0
    first_players_return: float | None = None  # in a zero-sum game
    success: bool | None = None  # at its end
    success_step: int | None = None  # the first that had it
    ending: Ending = "unfinished"
    cause: str = ""  # of its end: "terminated", "truncated", "closed", or the failure
    # Where and when it ended.
    time: float = 0.0
    clock: int = 0
    env_steps: int = 0  # taken in its process
    envs: int = 1  # there, which may all step before the script logs
    env_step: int | None = None  # in all of the job's processes
    global_step: int | None = None
    pid: int = 0
    env_index: int | None = None
    worker: int | None = None
    process_rank: int | None = None
    # Its picture, and what rendering that takes.
    no_picture: str = ""  # why it has no capture
    is_in_doubt: bool = False  # only a replay of an unknown env can draw it, and that may differ
    cameras: list[str] = field(default_factory=list)  # of its MuJoCo model
    format: int = 1  # of `data`
    runs_code: bool = True  # drawing it runs code that was kept with it
    signature: str = ""  # of that code
    versions: dict[str, str] = field(default_factory=dict)  # by module
    folders: list[str] = field(default_factory=list)  # the working one, then those to import from
    sources: list[str] = field(default_factory=list)  # the pieces that hold the user's modules
    piece_names: list[str] = field(default_factory=list)
    data: bytes = field(default=b"", repr=False)  # the rest of its trace, pickled and compressed

    @property
    def id(self) -> str:
        return f"{self.pid}-{self.clock}"

    @property
    def has_picture(self) -> bool:
        return bool(self.capture)

    @property
    def step(self) -> int:
        return (self.env_step or 0) if self.global_step is None else self.global_step

    @property
    def score(self) -> float:
        """The return that it is ranked and plotted by."""
        first = self.first_players_return
        return (self.episode_return or 0.0) if first is None else first

    @property
    def merit(self) -> tuple[int, float]:
        return 2 if self.success else int(self.success_step is not None), self.score

    @property
    def outcome(self) -> str:
        if self.success or self.success_step is None:
            return OUTCOMES[self.success]
        return f"succeeded at step {self.success_step}"

    @property
    def step_label(self) -> str:
        if self.global_step is not None:
            return f"training step {self.global_step}"
        return "" if self.env_step is None else f"env step {self.env_step}"
