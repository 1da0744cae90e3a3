"""The ids of the tasks that a script asks mjlab's registry for, as its envs do not know theirs."""

from ....._core import patching, process_state

_asked = process_state.part(set[str])


def hook() -> None:
    # The ranks of mjlab's `train` are handed the config, and ask only for the runner.
    for function in ("load_env_cfg", "load_runner_cls"):
        noting = patching.after(_note, "note an env's id")
        patching.wrap_when_imported("mjlab.tasks.registry", function, noting)


def only_task() -> str | None:
    return next(iter(_asked())) if len(_asked()) == 1 else None


def _note(task_name: str, *_args: object, **_kwargs: object) -> None:
    _asked().add(task_name)
