"""What the script has declared with `define_metric`."""

from .._wandb.internals import Definition


class Definitions:
    """The script's threads add to it, and other threads read it unlocked."""

    def __init__(self) -> None:
        self.axes: tuple[str, ...] = ("global_step",)  # the keys of the script's x values

    def add(self, definition: Definition) -> None:
        axis = definition.step_metric
        if axis and axis not in self.axes and not axis.startswith("_"):  # those are wandb's own
            self.axes += (axis,)
