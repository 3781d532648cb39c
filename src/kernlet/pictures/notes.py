"""What `kernlet train` notes inside a .keras file: the labels, and how pictures were resized."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from kernlet.formats.keras.files.archive import NOTES
from kernlet.formats.network import Network
from kernlet.pictures.resizing import Interpolation, Resize, Resizer
from kernlet.support.errors import ModelFormatError

FORMAT = 1  # in which the model takes pixels from 0 to 255


@dataclass(frozen=True)
class Notes:
    labels: tuple[str, ...]
    resizer: Resizer

    @classmethod
    def of(cls, network: Network) -> Self | None:
        if not isinstance(content := network.label_files.get(NOTES), bytes):
            return None
        try:
            notes = json.loads(content)
            if notes["format"] > FORMAT:
                raise ModelFormatError(
                    f"the model's {NOTES} has format {notes['format']}. Upgrade Kernlet to read its labels."
                )
            how = notes["resizer"]
            resizer = Resizer(Resize(how["fit"]), Interpolation(how["interpolation"]), how["splits_pixels"])
            return cls(tuple(map(str, notes["labels"])), resizer)
        except (ValueError, LookupError, TypeError, RecursionError) as problem:
            raise ModelFormatError(
                f"{NOTES} in the model's file, which has its labels, cannot be read: {problem!r}."
            ) from problem

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2)
