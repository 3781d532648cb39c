"""Models and functions, written out to run without Kernlet."""
