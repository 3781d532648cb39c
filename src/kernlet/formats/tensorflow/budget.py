"""Holds a call of a graph to its limit of steps.

Using them all up takes many seconds, so a loop that is bound to is refused ahead of time.
"""

from collections.abc import Callable, Sequence
from typing import Any

from kernlet.support.limits import STEPS

FIRST_LOOK = 1000  # steps of a loop before it is first looked into. Each later look waits twice as long


class Budget:
    def __init__(self) -> None:
        self.left = STEPS.value

    def spend(self) -> None:
        self.left -= 1
        if self.left < 0:
            raise STEPS.refusal("the graph runs for")


class LoopWatch:
    """`goes_on(earlier, values, turns)` says whether the loop is sure to take that many more turns."""

    def __init__(
        self,
        budget: Budget,
        name: str,
        nodes: int,
        goes_on: Callable[[Sequence[Any], Sequence[Any], int], bool],
    ) -> None:
        self._budget, self._name, self._nodes, self._goes_on = budget, name, nodes, goes_on
        self._start = self._left = budget.left
        self._next_look = FIRST_LOOK
        self._earlier: Sequence[Any] | None = None
        self._costs: set[int] = set()  # of the turns so far

    def turn(self, values: Sequence[Any]) -> None:
        """Call it at the same point of each turn, with the loop's variables."""
        left, earlier = self._budget.left, self._earlier
        if earlier is not None:
            self._costs.add(self._left - left)
            if (spent := self._start - left) >= self._next_look:
                self._next_look = 2 * spent
                # Turns that have all cost the same are taken to go on so. Otherwise the least counts.
                pace = min(self._costs) if len(self._costs) == 1 else self._nodes
                if self._goes_on(earlier, values, left // pace + 2):
                    raise STEPS.refusal(f"with loop {self._name!r}, the graph would run for")
        self._left, self._earlier = left, values
