"""python -m tests.gpu.emulator SCRIPT ARGUMENT...    # runs a script with the stand-in as its CUDA driver"""

import runpy
import sys

from tests.gpu.emulator.driver import install

install()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
