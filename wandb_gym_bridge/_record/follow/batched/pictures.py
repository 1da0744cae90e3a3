"""How a batch's episodes get their pictures, from the `pose` of each step."""

from ...traces.trace import Trace
from .layout import History


class Pictures:
    """This one gives none."""

    def __init__(self, refusal: str = "") -> None:
        self.refusal = refusal  # why the episodes of the latest block have none

    def end_block(self) -> None:
        """Before any of its episodes is given a picture."""

    def add_to(self, trace: Trace, history: History) -> None:
        """Give it a capture, a setup, and states of which the last is that of its last step."""
