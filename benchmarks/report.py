"""The results as Markdown."""

import platform
import statistics
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.engines import ENGINES
from benchmarks.race import Entry, Race

PACKAGES = (
    "kernlet",
    "llvmlite",
    "numpy",
    "openvino",
    "onnxruntime",
    "ai-edge-litert",
    "tensorflow-cpu",
    "keras",
    "tf2onnx",
    "jax",
    "torch",
)


def report(races: Sequence[Race], rounds: int) -> str:
    legend = (
        f"Times are in milliseconds, the median of {rounds} rounds. The ratio is the fastest peer's time "
        "over Kernlet's, so above 1 Kernlet is faster: the median over the rounds, then the quartiles."
    )
    notes = "\n".join([*means(races), *failures(races)])
    sections = [times_table(races), legend, notes, checks_table(races), machine()]
    return "\n\n".join(section for section in sections if section)


def times_table(races: Sequence[Race]) -> str:
    """A row for each model. For each number of threads, Kernlet's time, the fastest peer's, and the ratio."""
    rows: dict[str, list[str]] = {}
    for race in races:
        cells = ["-", "-", "-"]
        if ratio := race.ratio():
            peer = f"{ENGINES[ratio.peer].title} {milliseconds(race.entries[ratio.peer])}"
            spread = f"{ratio.low:.2f} to {ratio.high:.2f}"
            cells = [milliseconds(race.entries["kernlet"]), peer, f"**{ratio.median:.2f}x** ({spread})"]
        rows.setdefault(race.model, [race.model]).extend(cells)
    counts = dict.fromkeys(race.threads for race in races)
    header = [cell for count in counts for cell in (f"Kernlet, threads={count}", "Fastest peer", "Ratio")]
    return table(["Model", *header], list(rows.values()))


def milliseconds(entry: Entry) -> str:
    if entry.failure is not None:
        return "failed"
    return three_digits(statistics.median(entry.seconds) * 1e3)


def three_digits(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def checks_table(races: Sequence[Race]) -> str:
    rows = [
        [race.model, str(race.threads), *(check(race, engine) for engine in race.entries)] for race in races
    ]
    caption = "Each time, the largest difference from Keras over its largest output, and the route chosen:"
    return f"{caption}\n\n{table(['Model', 'Threads', *titles(races)], rows)}"


def check(race: Race, engine: str) -> str:
    entry = race.entries[engine]
    if entry.failure is not None:
        return "failed"
    had_choice = len(ENGINES[engine].routes_to(Case(race.model))) > 1
    return f"{milliseconds(entry)}, {entry.error:.0e}" + (f", {entry.route}" if had_choice else "")


def means(races: Sequence[Race]) -> Iterator[str]:
    for threads in dict.fromkeys(race.threads for race in races):
        ratios = [race.ratio() for race in races if race.threads == threads]
        if all(ratios):
            mean = statistics.geometric_mean(ratio.median for ratio in ratios)
            yield f"- The geometric mean at threads={threads} is {mean:.2f}x."


def failures(races: Sequence[Race]) -> Iterator[str]:
    for race in races:
        for engine, entry in race.entries.items():
            if entry.failure is not None:
                where = f"{race.model}, threads={race.threads}"
                yield f"- {ENGINES[engine].title} failed on {where}: {entry.failure}"


def titles(races: Sequence[Race]) -> list[str]:
    return [ENGINES[engine].title for engine in races[0].entries]


def duel(turn: Callable[[int], float], rounds: int) -> tuple[list[str], float]:
    """Kernlet (side 0) and a peer take turns. Gives cells for their times and the ratio, and that ratio."""
    times = np.empty((2, rounds))
    for number in range(rounds):
        for side in (0, 1) if number % 2 else (1, 0):
            times[side, number] = turn(side)
    low, median, high = np.percentile(times[1] / times[0], (25, 50, 75))
    cells = [three_digits(value * 1e3) for value in np.median(times, 1)]
    return [*cells, f"**{median:.2f}x** ({low:.2f} to {high:.2f})"], median


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def machine() -> str:
    versions = [f"{name} {found.version}" for name in PACKAGES for found in metadata.distributions(name=name)]
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    return f"{processor()}; {system}.\n{', '.join(dict.fromkeys(versions))}."


def processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = facts.get("model name") or platform.processor() or platform.machine()
    # Virtual machines often give only the brand, which says little about speed.
    details = [f"{key} {facts[key]}" for key in ("cpu family", "model") if key in facts]
    flags = facts.get("flags", "").split()
    details += [title for flag, title in (("avx2", "AVX2"), ("avx512f", "AVX-512")) if flag in flags]
    return f"{name} ({', '.join(details)})" if details else name
