"""The process's settings. A model that starts from the cache reads them without the engine."""

import os
from numbers import Integral

from kernlet.support.errors import InputError


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


class Settings:
    def __init__(self) -> None:
        self.backend = "cpu"
        self.threads: int | None = None
        self.check_nans = is_set("KERNLET_CHECK_NANS")
        self.with_kernels: set[str] = set()  # the backends for which one has been registered
        self.watchers: list[None] = []  # an item for each `time` or `profile` under way, in any thread


SETTINGS = Settings()


def checked_count(name: str, value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number from 1 up, or None, got {value!r}.")
    return int(value)
