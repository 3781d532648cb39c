"""The files of a native export."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kernlet.backends.cpu.machines import machine_for
from kernlet.exporters.native.c_library import c_files
from kernlet.exporters.native.platforms import Platform
from kernlet.exporters.native.variants import Variant, variants_of
from kernlet.formats.network import Network
from kernlet.model.probing import Probe
from kernlet.runtime.artifact import ALIGNMENT, Artifact, Summary, buffers_of, to_bytes
from kernlet.runtime.cpu.processor import INSTRUCTION_SETS
from kernlet.runtime.native import CODE, FORMAT, MANIFEST, WEIGHTS
from kernlet.support.checksums import checksum
from kernlet.support.errors import InputError
from kernlet.support.version import __version__

RUNTIME = "_kernlet"
_IMPORT = re.compile(r"^( *)from kernlet\.([\w.]+) import", re.MULTILINE)
_INIT = '''"""A model that Kernlet exported: `load().predict(x)`. It needs only NumPy."""

from ._kernlet.support.collector import uncollected

with uncollected():  # which would take a fifth of the import
    from ._kernlet.runtime.native import Model
    from ._kernlet.support.errors import InputError, KernletError, ModelFormatError, OutOfMemoryError

__all__ = ["InputError", "KernletError", "Model", "ModelFormatError", "OutOfMemoryError", "load"]


def load(threads: int | None = None) -> Model:
    """`threads` limits the cores that one call uses."""
    return Model(__name__, threads)
'''


class _Weights:
    """One copy for every variant and instruction set. Each packs it in its own way, when it is loaded."""

    def __init__(self) -> None:
        self.content = bytearray()
        self.spans: list[tuple[int, int]] = []
        self._numbers: dict[str, int] = {}

    def taken_from(self, variant: Variant) -> Variant:
        """Its constants become weights too, and all are numbered as they are here."""
        artifact = variant.artifact
        buffers = list(artifact.buffers)
        for number, source in artifact.sources(variant.weights).items():
            if (key := source.key()) not in self._numbers:
                self._numbers[key], start = len(self.spans), len(self.content)
                self.content += source.array().tobytes()
                self.spans.append((start, len(self.content)))
                self.content += bytes(-len(self.content) % ALIGNMENT)
            buffers[number] = buffers[number]._replace(kind="weight", place=self._numbers[key])
        return Variant(variant.signature, artifact._replace(buffers=buffers, constants={}), [])


def native_files(network: Network, name: str, platform: Platform, gives_tuple: bool) -> dict[str, bytes]:
    """The manifest comes last."""
    for spec in network.inputs:
        if spec.shape is None:
            raise InputError(f"the model does not say how many axes input {spec.name!r} has. Give its shape.")
    probe, weights, code = Probe(network), _Weights(), bytearray()
    probe.check()

    def packed(content: bytes) -> tuple[int, int]:
        start = len(code)
        code.extend(zlib.compress(content, 9))
        return start, len(code)

    built, listed = {}, {}
    for isa in INSTRUCTION_SETS[platform.architecture]:
        image, variants = variants_of(
            network, probe, machine_for(isa, is_windows=platform.system == "windows")
        )
        built[isa] = image, (variants := list(map(weights.taken_from, variants)))
        described = [
            {"signature": x.signature, "artifact": packed(to_bytes(_unnamed(x.artifact)))} for x in variants
        ]
        kept = _kept_weights([x.artifact for x in variants])
        listed[isa] = {"code": packed(image), "variants": described, "kept_weights": kept}

    digest = hashlib.sha256(weights.content)  # which ends the file, so that no other has its quick checksum
    data = {WEIGHTS: bytes(weights.content) + digest.digest(), CODE: bytes(code)}
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "kernlet": __version__,
        "platform": f"{platform.system}-{platform.architecture}",
        "files": {file: (len(content), checksum(content)) for file, content in data.items()},
        "digest": digest.hexdigest(),
        "interface": network.interface.as_json(),
        "gives_tuple": gives_tuple,
        "facts": {fact: probe.fact(fact) for fact in ("outputs", "batched", "independent", "growth")},
        "weights": weights.spans,
        "instruction_sets": listed,
    }
    return {
        "__init__.py": _INIT.encode(),
        **dict(_runtime_files(["runtime.native", "support.collector"])),
        **data,
        **c_files(name, platform, network, probe.outputs, built, weights.spans, data[WEIGHTS]),
        MANIFEST: json.dumps(manifest, separators=(",", ":")).encode(),
    }


def _kept_weights(artifacts: Sequence[Artifact]) -> list[int]:
    """Those that are still needed once the first Artifact's are packed."""

    def packed(artifact: Artifact) -> set[tuple[int, str]]:
        buffers, packing = artifact.buffers, artifact.packing.items()
        return {(buffers[x.arguments[0].buffer].place, buffers[number].layout) for number, x in packing}

    read = [x.buffers[number] for x in artifacts for number in buffers_of(x.launches)]
    later = {place for x in artifacts for place, _ in packed(x) - packed(artifacts[0])}
    return sorted(later | {x.place for x in read if x.kind == "weight"})


def _unnamed(artifact: Artifact) -> Artifact:
    """An export has no profile."""
    launches = [x._replace(summary=Summary("", (), x.summary.flops, 0)) for x in artifact.launches]
    return artifact._replace(launches=launches)


def _runtime_files(modules: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """These and all that they import. Their imports become relative, so the package may have any name."""
    root, waiting = Path(__file__).parents[2], list(modules)
    for module in waiting:
        path = Path(*module.split("."))
        is_package = (root / path).is_dir()
        path = path / "__init__.py" if is_package else path.with_suffix(".py")
        source = (root / path).read_text(encoding="utf-8")
        needed = [found[2] for found in _IMPORT.finditer(source)]
        for package, names in re.findall(r"^from kernlet\.([\w.]+) import ([\w, ]+)$", source, re.MULTILINE):
            inside = root.joinpath(*package.split("."))
            needed += [f"{package}.{x}" for x in names.split(", ") if (inside / f"{x}.py").exists()]
        waiting += dict.fromkeys(x for x in (*needed, module.rpartition(".")[0]) if x and x not in waiting)
        yield (
            f"{RUNTIME}/{path.as_posix()}",
            _IMPORT.sub(rf"\1from {'.' * len(path.parts)}\2 import", source).encode(),
        )
    yield f"{RUNTIME}/__init__.py", b'"""The part of Kernlet (MIT licence) that runs the model."""\n'
