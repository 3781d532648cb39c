"""Tries every way through code that meets questions of yes or no."""


class Choices:
    """Run the code, then call `advance`, until that gives False. The first run hears only no."""

    def __init__(self) -> None:
        self._answers: list[bool] = []
        self._asked = 0

    def choose(self) -> bool:
        if self._asked == len(self._answers):
            self._answers.append(False)
        self._asked += 1
        return self._answers[self._asked - 1]

    def advance(self) -> bool:
        while self._answers and self._answers[-1]:
            self._answers.pop()
        self._answers[-1:] = [True] if self._answers else []
        self._asked = 0
        return bool(self._answers)
