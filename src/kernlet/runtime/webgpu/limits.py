"""What every browser allows, unless it is asked for more."""

WORD_BYTES = 4
BINDINGS = 8
PAGE_BYTES = 128 * 2**20  # that one binding spans
LOCAL_BYTES = 16 * 2**10
THREADS = 256
GRID_SIDE = 65535
UNIFORM_BYTES = 256

LIMITS = {
    "max-storage-buffers-per-shader-stage": BINDINGS,
    "max-storage-buffer-binding-size": PAGE_BYTES,
    "max-buffer-size": 2 * PAGE_BYTES,
    "max-compute-workgroup-storage-size": LOCAL_BYTES,
    "max-compute-invocations-per-workgroup": THREADS,
    "max-compute-workgroups-per-dimension": GRID_SIDE,
    "min-uniform-buffer-offset-alignment": UNIFORM_BYTES,
}


def grid_of(units: int) -> tuple[int, int]:
    rows = max(1, -(-units // GRID_SIDE))
    return -(-units // rows), rows
