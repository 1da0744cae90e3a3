"""Follows one env's episodes, step by step. Only its capture may call the env, to render."""

import copy
import sys
import threading
import weakref
from collections import Counter
from math import isfinite, nan
from typing import Any

import numpy as np

from ..._core import following, job_end, phrases, process_state, settings, training_step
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
from ..traces.observations import as_float, total
from ..traces.trace import USE_A_RECORDER
from . import endings, planners, resets, rewards, slicing, specs
from .endings import End, FollowedTrace
from .failures import Failure, failure_in
from .infos import InfoReader
from .outcomes import Outcomes
from .sinks import Sink
from .state import InRun, UnderWay
from .step_log import CHUNK_STEPS, StepLog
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
        self._terms = TermFinder(self._infos)
        self._shaping = rewards.Shaping()
        self._has_objectives = rewards.has_objectives(env)
        self._outcomes = Outcomes(self.api, self._infos)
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
        trace, episode, thread = self.trace, self._episode, following.thread
        if thread.inside is not None:
            return original(env, *args, **kwargs)
        try:
            is_planners = not self._open_wrappers and self._is_planners_step()
        except Exception:
            self.give_up()
            is_planners = True
        if is_planners:
            return original(env, *args, **kwargs)
        if trace is None:
            return self._step_after_end(original, env, args, kwargs)
        try:
            if episode.log is None:
                self._begin(env, trace)
            elif self.captures.is_keeping:
                self.captures.before_step(env, trace)
            episode.take_action(args, kwargs, self.captures.needs_actions)
        except Exception:
            self.give_up()
        try:
            thread.inside = env
            result = original(env, *args, **kwargs)
        except BaseException as error:
            with guard(self.name):
                if job_end.is_crash(error):
                    cause = f"{type(error).__name__} in step"
                    self._fail(Failure(cause, phrases.message_of(error)))
                else:
                    self.stop()
            raise
        finally:
            thread.inside = None
        if self.trace is trace:  # else a signal's handler has ended the run meanwhile
            try:
                step = self.api.read_step(env, episode.action, result)
                if self._stepped(env, trace, step):
                    self._end_if_outermost()
            except Exception:
                self.give_up()
        return result

    def _is_planners_step(self) -> bool:
        """For a step that has come through no wrapper."""
        episode = self._episode
        if not (episode.is_wrapped or self._run.has_planner):
            episode.has_bare_steps = True
            return False
        if resets.is_inside_one():
            return False
        if not (self._run.has_planner or self.captures.is_planned_on):  # which has been said
            self._run.has_planner = True
            settings.hint(planners.ON_UNWRAPPED.format(self.name))
            if episode.has_bare_steps:  # those were counted, as nothing had told them apart
                self.trace = None
        return True

    def _step_after_end(self, original: Function, env: Any, args: Any, kwargs: Any) -> Any:
        """Some envs call their own `reset` in such a step, which then is none of an episode."""
        episode, ended = self._episode, self._ended
        self._ended = None
        result = original(env, *args, **kwargs)
        if ended and self._episode is episode and self._pending_id and not self._run.has_given_up:
            try:
                episode.take_action(args, kwargs, self.captures.needs_actions)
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
        self._run.ignored_ends.add(ended.cause)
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
        episode = self._episode
        earlier_return = episode.seen_return
        is_first = not (trace and trace.steps)
        episode.is_wrapped = True
        self._open_wrappers += 1
        try:
            result = original(wrapper, *args, **kwargs)
        finally:
            self._open_wrappers -= 1
        if trace is None or self.trace is not trace or following.thread.inside is not None:
            return result
        if (  # as for nearly every step
            type(result) is tuple
            and len(result) == 5
            and result[2] is result[3] is False
            and isinstance(result[1], float)
            and type(result[4]) is dict
            and len(result[4]) == episode.info_keys
            and episode.objectives is None
            and not is_first
        ):
            episode.seen_return = earlier_return + float(result[1])
            return result
        try:
            if self._wrapper_stepped(trace, wrapper, result, earlier_return, is_first):
                self._end_if_outermost()
        except Exception:
            self.give_up()
        return result

    def _stepped(self, env: Any, trace: FollowedTrace, step: Step | None) -> bool:
        """Returns whether the env says that the episode is over."""
        episode = self._episode
        if step is None:
            if episode.action_fault:
                self._fail(Failure(f"{episode.action_fault} in the action", ""))
            return False
        observation, reward, terminated, truncated, info = step
        episode.info_keys = len(info) if type(info) is dict else 0
        if self._has_objectives and type(reward) is np.ndarray:
            episode.objectives = rewards.objectives_in(reward)
            info = rewards.with_objectives(info, episode.objectives)
        if type(reward) is not float:
            reward = float(reward) if type(reward) is np.float64 else as_float(reward)
        if not trace.is_evaluation:
            self._run.progress.env_steps += 1
        trace.steps_in_process = self._run.progress.env_steps
        trace.clock = clock()
        if episode.action_fault or not (abs(reward) < MAX_NUMBER and isfinite(total(observation))):
            action = episode.action_values
            if failure := failure_in(env, episode.action_fault, action, observation, reward, info):
                self._fail(failure, reward, info)
                return False
        trace.steps += 1
        trace.episode_return = (trace.episode_return or 0.0) + reward
        episode.seen_return += reward
        episode.observation = observation
        episode.info = info
        episode.end = None
        if info or episode.reading:
            self._outcomes.read(episode, trace, info)
        assert episode.log
        logged = episode.log.steps
        if len(logged) >= CHUNK_STEPS:  # only now, as wrappers may change the latest
            episode.log.end_chunk()
        logged.append((episode.action_values, reward, episode.reading))
        is_over = episode.is_over_by_env = bool(terminated or truncated)
        if is_over:
            self._outcomes.note_end(episode, trace, step, by_env=True)
        if is_over and episode.resetting_step == trace.steps:  # the state is the next episode's
            if self.before_reset(env, (), {}):
                self.was_reset(env, (observation, {}))
            return False
        if self.captures.is_keeping:
            self.captures.keep(env, trace, episode.action, observation, reward)
        return is_over

    def _wrapper_stepped(
        self, trace: FollowedTrace, wrapper: Any, result: Any, earlier_return: float, is_first: bool
    ) -> bool:
        """Returns whether the wrapper says that the episode is over."""
        episode = self._episode
        env = self._env()
        step = self.api.read_wrapper_step(env, result)
        if step is None:
            return False
        _, reward, terminated, truncated, info = step
        self._shaping.note(episode, trace, wrapper, step, episode.seen_return - earlier_return)
        episode.seen_return = earlier_return + as_float(reward)
        if not (terminated or truncated):
            if is_first and info:
                self._outcomes.note_wrappers_first(info)
            return False
        if episode.log is None:  # the wrapper has refused the first action
            self._begin(env, trace)
        self._outcomes.note_end(episode, trace, step, by_env=False)
        return True

    def _end_if_outermost(self) -> None:
        """A wrapper further out has yet to see the last step, and may add the success."""
        end = self._episode.end
        if self._open_wrappers or not end or end.cause in self._run.ignored_ends:
            return
        if end.truncated or not self.api.goes_on(self._env()):
            trace = self.trace
            if trace:
                self.captures.keep_last(self._env(), trace, self._episode.observation)
            self.end("whole")
            # Agents that have ended take one more turn each.
            self._ended = None if self.api.has_agents else trace

    def offer_early_if_over(self, with_training: bool) -> None:
        """As the script logs. Its own loop may have left an episode that no reset has ended."""
        trace, episode = self.trace, self._episode
        if not (trace and episode.log and trace.steps > trace.steps_in_curves):
            return
        if trace.steps_in_curves or self._run.logs_in_mid_episode:  # so it only seemed over
            self._run.logs_in_mid_episode = True
            return
        if not (trace.is_evaluation or with_training) or episode.thread != threading.get_ident():
            return
        has_left = trace.is_evaluation and not phase.is_evaluation()
        is_between_steps = not self._open_wrappers and following.thread.inside is None
        if is_between_steps and (has_left or trace.steps in self._run.cut_lengths):
            so_far = copy.copy(trace)
            self._complete(so_far, "cut")
            trace.steps_in_curves = trace.steps if self.sink.offer_early(so_far) else 0

    def _settle(self) -> None:
        """The last episode can no longer go on."""
        self._ended = None
        self.sink.settle()

    def _fail(self, failure: Failure, reward: float = nan, info: Any = None) -> None:
        trace, episode = self.trace, self._episode
        if trace:
            trace.cause, trace.error = failure
            trace.clock = clock()
            if episode.log:
                episode.log.failed_step = episode.action_values, reward, self._infos.read(info)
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
        self._complete(trace, ending)
        if ending == "cut":
            self._note_cut(trace)
        self._end_picture(trace)
        self._run.episodes += 1
        has_happened = trace.steps or trace.ending in ("whole", "failure")
        if has_happened and not self.captures.is_planned_on:
            self.sink.offer(trace)

    def _complete(self, trace: FollowedTrace, ending: Ending) -> None:
        """Its facts, for an episode that ends here."""
        episode = self._episode
        assert episode.log
        end = episode.end or End(info=episode.info)
        endings.judge(trace, ending, end)
        trace.success = self._outcomes.success_in(end.info)
        if self._run.env_counts and self._run.env_counts[self.name] > 1:
            trace.env_index = self._run.index
        self.api.describe(trace)
        # A reset inside its last step comes before the wrappers have seen that step.
        was_seen = not (self._open_wrappers and episode.end)
        seen_return = episode.seen_return if was_seen else None
        endings.add_up(trace, episode.log, self._shaping.weights, seen_return)
        if episode.objectives is not None and was_seen:
            settings.hint(rewards.NO_SCALAR.format(self.name))

    def _note_cut(self, trace: FollowedTrace) -> None:
        if trace.steps > 1:
            self._run.cut_lengths.append(trace.steps)
        if trace.ending == "cut":
            trace.is_cut_with_others = resets.is_by_vector_env()
            under_way = filter(None, [each.trace for each in list(trackers().values())])
            self._run.tries.note_cut(trace, self._episode.began, under_way)
            trace.is_try = self._run.tries.is_planners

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
        trace.clock = self._episode.began = clock()
        self._episode.thread = threading.get_ident()
        trace.is_evaluation = phase.is_evaluation(env)
        # Now, as it may be offered early, before any reset has come.
        trace.is_cut_with_others = trace.is_evaluation and resets.is_by_vector_env()
        room = min(step_arrays.MAX_BYTES, STEP_LOGS_BYTES // max(1, len(trackers())))
        self._episode.log = StepLog(self._infos, self._terms, room)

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
