"""Holds a call of a graph to its limit of steps.

Using them all up takes many seconds, so a loop or a function that is bound to is refused ahead of time.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kernlet.formats.tensorflow.blocks import Block, nodes_in
from kernlet.support.limits import STEPS

FIRST_LOOK = 1000  # steps of a loop before it is first looked into. Each later look waits twice as long
CALLS = ("PartitionedCall", "StatefulPartitionedCall")


class Budget:
    def __init__(self, functions: Mapping[str, Block]) -> None:
        self.left = STEPS.value
        self._functions = functions
        self._fewest: dict[str, int] = {}

    def spend(self) -> None:
        self.left -= 1
        if self.left < 0:
            raise STEPS.refusal("the graph runs for")

    def spend_on_call(self, name: str) -> None:
        if self._fewest_steps(name) > self.left:
            raise STEPS.refusal(f"with function {name!r}, the graph would run for")
        self.spend()

    def _fewest_steps(self, name: str) -> int:
        if name not in self._fewest:
            steps = self._functions[name].steps
            nodes = list(nodes_in(steps))
            is_straight = not any(node.op == "Switch" for node in nodes)
            callees = [node.attributes["f"].name for node in nodes if is_straight and node.op in CALLS]
            self._fewest[name] = 1 + len(steps) + sum(map(self._fewest_steps, callees))
        return self._fewest[name]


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
