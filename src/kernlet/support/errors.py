"""The errors that Kernlet raises on purpose. Each message names the cause and, if it can, the fix."""


class KernletError(Exception):
    """The base of every Kernlet error."""


class ModelFormatError(KernletError):
    """A model file is missing, damaged, or not a model."""


class UnsupportedError(KernletError):
    """The model is valid, but uses something that Kernlet does not run."""


class DataDependentError(UnsupportedError):
    """A tensor's value, or an extent, was needed while tracing, but it depends on the inputs."""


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
