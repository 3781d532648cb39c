"""Feeds changed bytecode to all that reads it: `python -m tests.lambdas.fuzz SEED COUNT`.

A case may be refused. It may not raise anything else, take long, take much memory, or make Python import,
open, compile or execute anything.
"""

import base64
import random
import resource
import sys
import time
import warnings
from collections import Counter
from contextlib import suppress
from functools import cache

import numpy as np

from kernlet import KernletError
from kernlet.engine.tracing import trace
from kernlet.formats.keras.lambdas.calling import call_saved, lacking
from kernlet.formats.keras.lambdas.formula import formula
from kernlet.formats.keras.lambdas.saved import read_function
from kernlet.formats.keras.lambdas.unmarshal import read_code
from kernlet.formats.keras.namespace import Namespace
from kernlet.formats.keras.versions import KerasVersion
from tests.lambdas.corpus import ARGUMENT, PLAIN
from tests.lambdas.recording import compiled

SPACE = Namespace(KerasVersion((2, 15), "tensorflow", "2.15.0"))
MOST_SECONDS = 5
MOST_GROWTH = 200 * 2**20  # of the process's peak, in bytes
SLOW = ("endless", "many_operations", "doubling", "long_range")  # they run to a limit, so they come up seldom
HARMLESS_EVENTS = ("builtins.id", "object.__getattr__", "sys._getframe")
BYTES = (0, 1, 2, 47, 92, 127, 128, 255)
WORDS = (b"eval", b"exec", b"open", b"load", b"node", b"os", b"tf", b"np", b"sum", b"zip", b"shape", b"range")

_watched = []  # while a case runs, the list of its events


@cache
def _listen():
    sys.addaudithook(lambda event, _: _watched and event not in HARMLESS_EVENTS and _watched[0].append(event))


def _samples():
    """Each with its name, its values, its bytes, and where the instructions are among those."""
    for version, entries in compiled().items():
        for name, entry in entries.items():
            code, *values = entry["posix"]
            data = base64.b64decode(code)
            bytecode = read_code(data, tuple(map(int, version.split(".")))).bytecode
            start = data.index(bytecode)
            yield name, values, data, range(start, start + len(bytecode))


def _changed(generator, data, instructions, other):
    """Most changes keep the length and are among the instructions, so that many cases get past the reader."""
    data = bytearray(data)
    for _ in range(generator.choice((1, 1, 1, 2, 3, 8))):
        here, there = generator.choice(instructions), generator.choice(instructions)
        anywhere = generator.randrange(len(data) + 1)
        match generator.randrange(12):
            case 0 | 1:
                data[here : here + 1] = [generator.randrange(256)]
            case 2 | 3 | 4:
                data[here : here + 1] = [generator.randrange(6)]
            case 5 | 6:
                data[here : here + 2], data[there : there + 2] = (
                    data[there : there + 2],
                    data[here : here + 2],
                )
            case 7:
                data[anywhere : anywhere + 1] = [generator.choice(BYTES)]
            case 8:
                data[anywhere : anywhere + 1] = [generator.randrange(256)]
            case 9:
                word = generator.choice(WORDS)
                data[anywhere : anywhere + len(word)] = word
            case 10:
                start = generator.randrange(len(other))
                data[anywhere : anywhere + generator.randrange(9)] = other[
                    start : start + generator.randrange(9)
                ]
            case 11:
                data = data.replace(b"\\", b"/").replace(b"train.py", b"C:/in.py")
    return bytes(data)


def _outcome(name, data, values):
    try:
        function = read_function([base64.b64encode(data).decode(), *values])
    except KernletError:
        return "unread"
    formula(function, {})
    list(lacking(SPACE, function))

    def call(x):
        call_saved(SPACE, function, [ARGUMENT if name in PLAIN else x], {}, {"mask": None})
        return []

    with suppress(KernletError):
        trace(call, [((2, 4, 6), np.dtype("float32"))])
        return "ran"
    return "failed"


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def fuzz(seed, count):
    """Counts the cases that were not read, that were and failed, and that gave a tensor."""
    generator, samples, outcomes = random.Random(seed), list(_samples()), Counter()
    for name, values, data, _ in samples:  # so that Kernlet's own imports are done
        if name not in SLOW:
            _outcome(name, data, values)
    samples = [x for x in samples if x[0] not in SLOW] * 20 + samples
    _listen()
    limit = _peak() + MOST_GROWTH
    for index in range(count):
        name, values, data, instructions = generator.choice(samples)
        data = _changed(generator, data, instructions, generator.choice(samples)[2])
        start, events = time.process_time(), []
        try:
            with warnings.catch_warnings(action="ignore"):
                _watched.append(events)
                try:
                    outcomes[_outcome(name, data, values)] += 1
                finally:
                    _watched.clear()
            assert not events, events
            assert time.process_time() - start < MOST_SECONDS
            assert _peak() < limit
        except BaseException as problem:
            problem.add_note(f"Case {index} of seed {seed}, from {name!r}: {data!r}")
            raise
    return outcomes


if __name__ == "__main__":
    print(dict(fuzz(*map(int, sys.argv[1:]))))
