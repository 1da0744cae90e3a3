"""Follows one env's episodes, step by step. Only its capture may call the env, to render."""

import inspect
import sys
import weakref
from collections import Counter
from math import isfinite, nan
from typing import Any

import numpy as np

from ..._core import following, job_end, process_state, settings, training_step
from ..._core.clip import Origin, clock, new_id
from ..._core.guard import guarded, is_ours, warn
from ..._core.patching import Function
from ..._transport import phase, status
from .. import apis
from ..apis.generic import Step
from ..capture import choice
from ..capture.base import explain
from ..capture.captures import Captures
from ..episodes import step_arrays
from ..episodes.episode import MAX_NUMBER, Ending
from ..traces import plain
from ..traces.observations import NUMBERS, as_float, fault_in, total, values_of
from ..traces.trace import USE_A_RECORDER
from . import endings, slicing, specs
from .endings import End, FollowedTrace
from .infos import InfoReader, Reading
from .reasons import Reasons
from .sinks import Sink
from .state import InRun, UnderWay
from .step_log import StepLog
from .terms.finder import TermFinder

STEP_LOGS_BYTES = 32 << 20  # of all the episodes that are under way in a process
_REPEATED_FAILURE = "It failed as the episode before it did, and only the first of those is kept."
_STEPPED_ON = "Its script stepped on after its end, which was not known in time for its picture."
_COUNTED_EARLY = (
    "One episode of {} counts only its first {} steps, as your script stepped on after that end "
    "when it was already written. That env's later episodes end at your resets."
)
_RESTARTED = (
    "{} starts its next episode by itself, and an episode that no reset begins has no picture. "
    "To get their videos, call reset() after each end."
)

trackers = process_state.part(dict[int, "EpisodeTracker"])  # by the id of their env
_env_counts = process_state.part(Counter[str], per_run=True)  # by name


def guard(name: str) -> guarded:
    return guarded("record the episodes of", name, USE_A_RECORDER)


class EpisodeTracker:
    """The patches call it around each `reset`, and leave each `step` to it."""

    def __init__(self, env: Any, sink: Sink) -> None:
        spec = specs.spec_of(env)
        self.sink = sink
        self._file = apis.file_for(type(env))
        self.api = apis.named(self._file)
        self.name = choice.name_of(env, self.api, spec)
        self.captures = Captures(env, self.api, self.name, spec)
        self.trace: FollowedTrace | None = None  # of the episode under way
        self._ended: FollowedTrace | None = None  # the last, until the script resets or steps on
        self._env = weakref.ref(env)
        self._origin = Origin.here()
        self._infos = InfoReader()
        self._wrapper_infos = InfoReader()  # whose numbers are not the env's
        self._terms = TermFinder(self._infos)
        self._reasons = Reasons()
        self._tells_success = False
        self._has_long_episodes = False  # of over one step
        self._pending_id: str | None = None  # while the run's end has to stop us
        self._open_wrappers = 0  # whose `step` has yet to return
        self._run = InRun()
        self._episode = UnderWay()

    def before_reset(self, env: Any, args: Any, kwargs: Any) -> bool:
        """Returns whether the coming episode is followed."""
        try:
            self.end("cut")
            self._settle()
            is_new_run = self._run.env_counts is not _env_counts()
            if is_new_run:
                self._run = InRun(_env_counts())
            self.captures.before_reset(env, args, kwargs, is_new_run)
        except Exception:
            self.give_up()
        return not (self._run.has_given_up or self.captures.is_planned_on)

    def was_reset(self, env: Any, result: Any) -> None:
        if self._pending_id is None:
            self._pending_id = new_id()
            name = f"the last episode of {self.name}"
            pending = status.PendingClip(name, self._origin, self._end_with_run)
            status.opened(self._pending_id, pending)
        self._episode = UnderWay(observation=self.api.read_reset(env, result))
        self.trace = FollowedTrace(self.name, self._run.episodes, api=self._file)

    def note_own_reset(self) -> None:
        """The env has called its own `reset`, inside a step."""
        if self.trace:
            self._episode.resetting_step = self.trace.steps + 1

    def step(self, original: Function, env: Any, args: Any, kwargs: Any) -> Any:
        """Too hot for `patching.around`, or for a guard around each part."""
        trace = self.trace
        if following.thread.inside is not None:
            return original(env, *args, **kwargs)
        if trace is None:
            return self._step_after_end(original, env, args, kwargs)
        try:
            self._before_step(env, trace, args[0] if args else next(iter(kwargs.values()), None))
        except Exception:
            self.give_up()
        try:
            following.thread.inside = env
            result = original(env, *args, **kwargs)
        except BaseException as error:
            with guard(self.name):
                if job_end.is_crash(error):
                    self._fail(f"{type(error).__name__} in step")
                else:
                    self.stop()
            raise
        finally:
            following.thread.inside = None
        if self.trace is trace:  # else a signal's handler has ended the run meanwhile
            try:
                step = self.api.read_step(env, self._episode.action, result)
                if self._stepped(env, trace, step):
                    self._end_if_outermost()
            except Exception:
                self.give_up()
        return result

    def _step_after_end(self, original: Function, env: Any, args: Any, kwargs: Any) -> Any:
        """Some envs call their own `reset` in such a step, which then is none of an episode."""
        episode, ended = self._episode, self._ended
        self._ended = None
        result = original(env, *args, **kwargs)
        if ended and self._episode is episode and self._pending_id and not self._run.has_given_up:
            try:
                self._take_action(args[0] if args else next(iter(kwargs.values()), None))
                step = self.api.read_step(env, episode.action, result)
                self._go_on_after(ended, is_over=step is not None and _is_over(step))
                if self.trace:
                    self._stepped(env, self.trace, step)
            except Exception:
                self.give_up()
        return result

    def _go_on_after(self, ended: FollowedTrace, is_over: bool) -> None:
        """An env whose own end no longer holds has restarted itself. Else the episode goes on."""
        episode = self._episode
        if episode.is_over_by_env and not is_over:
            self.sink.settle()
            self.trace = FollowedTrace(self.name, self._run.episodes, api=self._file)
            self._episode = UnderWay(action_values=episode.action_values)
            self._episode.seen_return = nan if self._open_wrappers else 0.0  # they miss this step
            self._begin_numbers(self._env(), self.trace)
            self.captures.leave_out(self.trace, _RESTARTED.format(self.name))
            settings.hint(self.trace.no_picture, topic="restarts itself")
            return
        self._run.ends_at_reset = True
        if not self.sink.withdraw(ended):
            warn(_COUNTED_EARLY.format(self.name, ended.steps), topic="stepped on")
            return
        self._run.episodes -= 1
        ended.cause = ended.reason = ""
        ended.seen_return = None
        self.trace = ended
        self.captures.leave_out(ended, _STEPPED_ON)

    def wrapper_step(self, original: Function, wrapper: Any, args: Any, kwargs: Any) -> Any:
        """Each wrapper's reward replaces those of the steps inside it, so the outermost's stays."""
        trace = self.trace or self._ended
        if trace is None:
            return original(wrapper, *args, **kwargs)
        earlier_return = self._episode.seen_return
        is_first = not trace.steps
        self._open_wrappers += 1
        try:
            result = original(wrapper, *args, **kwargs)
        finally:
            self._open_wrappers -= 1
        if self.trace is not trace or following.thread.inside is not None:
            return result
        is_plain = type(result) is tuple and len(result) == 5 and isinstance(result[1], float)
        if is_plain and result[2] is result[3] is False and not is_first:  # as nearly every step is
            self._episode.seen_return = earlier_return + float(result[1])
            return result
        try:
            if self._wrapper_stepped(trace, result, earlier_return, is_first):
                self._end_if_outermost()
        except Exception:
            self.give_up()
        return result

    def _before_step(self, env: Any, trace: FollowedTrace, action: Any) -> None:
        """The action is copied now, as the env may write into it."""
        if self._episode.log is None:
            self._begin(env, trace)
        elif self.captures.is_keeping:
            self.captures.before_step(env, trace)
        self._take_action(action)

    def _take_action(self, action: Any) -> None:
        episode = self._episode
        episode.action_fault = ""
        if type(action) in NUMBERS:
            episode.action = action
            episode.action_values = () if action is None else action
            return
        episode.action = plain.copy_of(action) if self.captures.needs_actions else None
        episode.action_values = values_of(action)
        if not isfinite(sum(episode.action_values) if episode.action_values else total(action)):
            episode.action_fault = fault_in(action)

    def _stepped(self, env: Any, trace: FollowedTrace, step: Step | None) -> bool:
        """Returns whether the env says that the episode is over."""
        episode = self._episode
        if step is None:
            if episode.action_fault:
                self._fail(f"{episode.action_fault} in the action")
            return False
        observation, reward, terminated, truncated, info = step
        if type(reward) is not float:
            reward = float(reward) if type(reward) is np.float64 else as_float(reward)
        if not trace.is_evaluation:
            self._run.progress.env_steps += 1
        trace.steps_in_process = self._run.progress.env_steps
        trace.clock = clock()
        if episode.action_fault or not (abs(reward) < MAX_NUMBER and isfinite(total(observation))):
            failure = self._failure_in(env, observation, reward)
            if failure:
                self._fail(failure)
                return False
        trace.steps += 1
        trace.episode_return = (trace.episode_return or 0.0) + reward
        episode.seen_return += reward
        episode.observation = observation
        episode.info = info
        episode.end = None
        if info or episode.reading:
            self._read_info(trace, info)
        assert episode.log
        episode.log.add(episode.action_values, reward, episode.reading)
        is_over = episode.is_over_by_env = bool(terminated or truncated)
        if is_over:
            self._note_end(trace, step, episode.reading)
        if is_over and episode.resetting_step == trace.steps:  # the state is the next episode's
            if self.before_reset(env, (), {}):
                self.was_reset(env, (observation, {}))
            return False
        if self.captures.is_keeping:
            self.captures.keep(env, trace, episode.action, observation, reward)
        return is_over

    def _wrapper_stepped(
        self, trace: FollowedTrace, result: Any, earlier_return: float, is_first: bool
    ) -> bool:
        """Returns whether the wrapper says that the episode is over."""
        episode = self._episode
        env = self._env()
        step = self.api.read_wrapper_step(env, result)
        if step is None:
            return False
        _, reward, terminated, truncated, info = step
        episode.seen_return = earlier_return + as_float(reward)
        if not (terminated or truncated):
            if is_first and info:  # what the wrappers say at every step
                self._reasons.note_ordinary(self._wrapper_infos.read(info))
            return False
        if episode.log is None:  # the wrapper has refused the first action
            self._begin(env, trace)
        may_have_reason = terminated and info and not (episode.end and episode.end.reason)
        self._note_end(trace, step, self._wrapper_infos.read(info) if may_have_reason else None)
        return True

    def _end_if_outermost(self) -> None:
        """A wrapper further out has yet to see the last step, and may add the success."""
        if self._open_wrappers or self._run.ends_at_reset:
            return
        if self._episode.end and (self._episode.end.truncated or not self.api.goes_on(self._env())):
            trace = self.trace
            if trace:
                self.captures.keep_last(self._env(), trace, self._episode.observation)
            self.end("whole")
            # Agents that have ended take one more turn each.
            self._ended = None if self.api.has_agents else trace

    def _settle(self) -> None:
        """The last episode can no longer go on."""
        self._ended = None
        self.sink.settle()

    def _fail(self, cause: str) -> None:
        if self.trace:
            self.trace.cause = cause
            self.trace.clock = clock()
            self.end("failure")

    def stop(self, cause: str = "") -> None:
        """Until the next reset."""
        pending_id = self._pending_id
        self._pending_id = None
        with guard(self.name):
            if self.trace and self.trace.steps:
                self.trace.cause = cause
            self.end("unfinished")
            self._settle()
        status.closed(pending_id or "")

    def close(self) -> None:
        """An episode that is closed in good order is not the one that a later error ends."""
        self.stop("" if job_end.may_be_crashing() else "closed")

    def give_up(self) -> None:
        """Call it while handling an error. It raises one that is not ours."""
        error = sys.exc_info()[1]
        self.trace = None
        if not is_ours(error):
            raise
        self._run.has_given_up = True
        cause = f"{type(error).__name__}: {error}"
        message = f"Could not record the episodes of {self.name} ({cause}). {USE_A_RECORDER}"
        explain(message)
        warn(message)

    def end(self, ending: Ending) -> None:
        episode = self._episode
        trace = self.trace
        self.trace = None
        if trace is None or episode.log is None:
            return
        end = episode.end or End(info=episode.info)
        endings.judge(trace, ending, end)
        trace.success = self._success_in(end.info)
        if self._run.env_counts and self._run.env_counts[self.name] > 1:
            trace.env_index = self._run.index
        self.api.describe(trace)
        # A reset inside its last step comes before the wrappers have seen that step.
        was_seen = not (self._open_wrappers and episode.end)
        endings.add_up(trace, episode.log, episode.seen_return if was_seen else None)
        self._end_picture(trace)
        self._run.episodes += 1
        has_happened = trace.steps or trace.ending in ("whole", "failure")
        if has_happened and not self.captures.is_planned_on:
            self.sink.offer(trace)

    def _begin(self, env: Any, trace: FollowedTrace) -> None:
        """Just before the first step."""
        self._begin_numbers(env, trace)
        self.captures.begin(env, trace, self._episode.observation, self.sink.has_run)

    def _begin_numbers(self, env: Any, trace: FollowedTrace) -> None:
        if self._run.index is None and self._run.env_counts is not None:
            self._run.index = self._run.env_counts[self.name]
            self._run.env_counts[self.name] += 1
        self._run.progress = training_step.progress()
        trace.steps_in_process = self._run.progress.env_steps
        trace.clock = clock()
        trace.is_evaluation = phase.is_evaluation(env)
        room = min(step_arrays.MAX_BYTES, STEP_LOGS_BYTES // max(1, len(trackers())))
        self._episode.log = StepLog(self._infos, self._terms, room)

    def _read_info(self, trace: FollowedTrace, info: Any) -> None:
        episode = self._episode
        if episode.is_ordinary:  # the step before, which was not the last
            self._reasons.note_ordinary(episode.reading)
        episode.reading = self._infos.read(info)
        episode.is_ordinary = not self.api.has_ended_agent
        if trace.success_step is None and self._success_in(info):
            trace.success_step = trace.steps

    def _success_in(self, info: Any) -> bool | None:
        """Some envs mention success only when it is true."""
        success = self.api.success_in(info)
        self._tells_success = self._tells_success or success is not None
        return bool(success) if self._tells_success else None

    def _note_end(self, trace: FollowedTrace, step: Step, reading: Reading | None) -> None:
        """The env, or a wrapper of it, says that the episode is over."""
        _, _, terminated, truncated, info = step
        reason = self._episode.end.reason if self._episode.end else ""
        self._has_long_episodes = self._has_long_episodes or trace.steps > 1
        # A time limit may fall on any step, and where each step is the last, all of it is new.
        if terminated and self._has_long_episodes and not reason:
            reason = self._reasons.reason_in(reading)
        self._episode.end = End(bool(terminated), bool(truncated), info, reason)

    def _failure_in(self, env: Any, observation: Any, reward: float) -> str:
        space = inspect.getattr_static(env, "observation_space", None)
        in_observation = fault_in(observation, space)
        if in_observation == "infinity" and hasattr(type(space), "__get__"):
            in_observation = ""  # only the env's own code could say whether that is allowed
        faults = {
            "action": self._episode.action_fault,
            "observation": in_observation,
            "reward": fault_in(reward) or ("overflow" if abs(reward) >= MAX_NUMBER else ""),
        }
        return next((f"{fault} in the {place}" for place, fault in faults.items() if fault), "")

    def _end_picture(self, trace: FollowedTrace) -> None:
        is_failure = trace.ending == "failure"
        is_crash = is_failure or (trace.ending == "unfinished" and job_end.may_be_crashing())
        # A broken policy fails in every episode from then on. The first one tells the story.
        is_repeated = is_failure and trace.cause == self._run.last_failure
        self.captures.end(self._env(), trace, must_show_the_end=is_crash and not is_repeated)
        if is_repeated:
            trace.drop_picture(_REPEATED_FAILURE)
        self._run.last_failure = trace.cause if is_failure else ""

    def _end_with_run(self) -> None:
        pending_id = self._pending_id
        self._pending_id = None
        self.stop()
        if not any(each._pending_id for each in list(trackers().values())):
            slicing.close_all()
        status.closed(pending_id or "")  # only now, as the run's process waits for this


def _is_over(step: Step) -> bool:
    _, _, terminated, truncated, _ = step
    return bool(terminated or truncated)
