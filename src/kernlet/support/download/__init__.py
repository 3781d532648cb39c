"""Models at http(s) URLs."""

from kernlet.support.download.sets import Downloads, read_downloads
from kernlet.support.download.urls import in_folder
from kernlet.support.text import is_url

__all__ = ["Downloads", "in_folder", "is_url", "read_downloads"]
