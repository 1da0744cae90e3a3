"""Small values that the driver and its workers share, in the key-value store of Ray's cluster.

Unlike an actor, that can be read before the relay has started, and written by a worker that is
exiting.
"""

import pickle
from typing import Any

import ray._private.worker

NAMESPACE = "wandb_gym_bridge"
NOTICE = "notice"
LEFT_CALLS = "left calls/"  # to the relay, by workers that could not make them
ACTORS = "actors/"  # by id, each that has something to hand over: whether it is asked to
LACKING = "lacking"  # the address of a node that cannot import the package, and the error
TIMEOUT_SECONDS = 5.0


class Board:
    """One relay's values."""

    def __init__(self, name: str) -> None:
        worker: Any = ray._private.worker.global_worker
        self._client = worker.gcs_client
        self._prefix = f"{name}/"
        self._options = {"namespace": NAMESPACE.encode(), "timeout": TIMEOUT_SECONDS}

    def get(self, key: str) -> Any:
        """None if there is no such key."""
        value = self._client.internal_kv_get(self._key(key), **self._options)
        return None if value is None else pickle.loads(value)

    def put(self, key: str, value: object) -> bool:
        """Returns whether the key is new."""
        content = pickle.dumps(value)
        return bool(self._client.internal_kv_put(self._key(key), content, True, **self._options))

    def keys(self, start: str) -> list[str]:
        found = self._client.internal_kv_keys(self._key(start), **self._options)
        return sorted(key.decode().removeprefix(self._prefix) for key in found)

    def remove(self, key: str) -> None:
        self._client.internal_kv_del(self._key(key), False, **self._options)

    def clear(self) -> None:
        self._client.internal_kv_del(self._key(""), True, **self._options)

    def _key(self, key: str) -> bytes:
        return (self._prefix + key).encode()
