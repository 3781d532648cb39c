"""The errors that Kernlet raises on purpose. Each message names the cause and, if it can, the fix."""


class KernletError(Exception):
    """The base of every Kernlet error."""


class ModelFormatError(KernletError):
    """A model file is missing, damaged, or not a model."""


class UnsupportedError(KernletError):
    """The model is valid, but uses something that Kernlet does not run."""


class InputError(KernletError, ValueError):
    """An argument has the wrong shape, type or value."""


class IndexingError(InputError, IndexError):
    """An index or an axis is out of range."""


class OutOfMemoryError(KernletError, MemoryError):
    """The work needs more of the host's memory than there is."""


class BackendUnavailableError(KernletError):
    """A backend does not exist, or cannot start on this machine."""


class ClusterError(KernletError):
    """A Dask cluster cannot be reached, or cannot run the work."""


class DeviceError(KernletError):
    """A GPU ran out of memory, was lost, or failed."""


def index_error() -> InputError:
    """One message for every backend. A kernel reports only that some index was bad."""
    return IndexingError(
        "an index is out of range. In a model, check the input's ids against the size of its Embedding."
    )
