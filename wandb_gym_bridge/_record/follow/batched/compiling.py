"""Tells that torch is making a graph of a batched env's call. None of our code may be in that."""

import sys

NOT_FOLLOWED = (
    "record cannot follow a batched env that runs inside torch.compile or a CUDA graph. Compile "
    "the functions that its step calls, and not the step itself."
)

# The ids of such envs. This is no part of `process_state`, which torch could not trace.
envs: set[int] = set()


def is_under_way() -> bool:
    """It is asked outside any guard, as torch could not trace one. So it assumes nothing."""
    torch = sys.modules.get("torch")
    compiler, cuda = getattr(torch, "compiler", None), getattr(torch, "cuda", None)
    if getattr(compiler, "is_dynamo_compiling", bool)():
        return True
    return bool(cuda and cuda.is_initialized() and cuda.is_current_stream_capturing())
