"""What the script has declared with `define_metric`."""

from .._wandb.internals import Definition


class Definitions:
    """The script's threads add to it, and other threads read it unlocked."""

    def __init__(self) -> None:
        self.axes: tuple[str, ...] = ("global_step",)  # the keys of the script's x values
        self._by_name: dict[str, Definition] = {}

    def add(self, definition: Definition) -> None:
        self._by_name = {**self._by_name, definition.name: definition}
        axis = definition.step_metric
        if axis and axis not in self.axes and not axis.startswith("_"):  # those are wandb's own
            self.axes += (axis,)

    def of(self, key: str) -> Definition:
        """That which names the key most closely, or else an empty one."""
        names = [key, *(f"{key[:end]}*" for end in range(len(key), -1, -1))]
        return next((self._by_name[name] for name in names if name in self._by_name), Definition())
