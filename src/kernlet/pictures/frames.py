"""Which of the images in a file are its frames or pages, and which only go with one picture."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

_MP_ENTRIES = 0xB002
_NEW_SUBFILE_TYPE, _REDUCED, _MASK = 254, 0b001, 0b100  # a TIFF tag, and two of its bits
_SUBFILE_TYPE, _OLD_REDUCED = 255, 2
_SUB_IFDS = 330  # images that hang from a page, where Pillow does not look


def frame_places(stored: Any) -> Sequence[int]:
    """Where Pillow has to seek for each. The sizes of an icon are no frames to it."""
    if stored.format == "PSD":  # its "frames" are the layers of the picture that it opens with
        return [stored.tell()]
    if stored.format == "TIFF":
        return _pages(stored)
    if not _is_animated(stored):
        return [stored.tell()]
    if stored.format == "MPO":  # a phone adds previews, depth and gain maps; a stereo camera adds views
        kinds = [entry["Attribute"]["MPType"] for entry in stored.mpinfo[_MP_ENTRIES]]
        return [place for place, kind in enumerate(kinds) if place == 0 or kind.startswith("Multi-Frame")]
    return range(stored.n_frames)


def _is_animated(stored: Any) -> bool:
    try:
        return bool(getattr(stored, "is_animated", False))
    except ValueError as problem:  # a GIF is searched for a second frame, which fails once it is closed
        if stored.filename:
            with Image.open(stored.filename) as again:
                if not _is_animated(again):
                    return False
        raise ValueError(
            "it is closed, so its frames cannot be read. Pass its path, or its copy()."
        ) from problem


def _pages(stored: Any) -> list[int]:
    start, pages = stored.tell(), []
    if not stored.is_animated:
        pages = [start] if _is_page(stored) else []
    else:
        for place in range(stored.n_frames):
            stored.seek(place)
            pages += [place] * _is_page(stored)
        stored.seek(start)
    if not pages and _SUB_IFDS in stored.tag_v2:
        raise ValueError(
            "only its preview can be read, as with a camera's raw file. Convert it to JPEG or PNG."
        )
    return pages or [start]


def _is_page(stored: Any) -> bool:
    tags = stored.tag_v2
    return not tags.get(_NEW_SUBFILE_TYPE, 0) & (_REDUCED | _MASK) and tags.get(_SUBFILE_TYPE) != _OLD_REDUCED
