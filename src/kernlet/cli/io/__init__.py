"""The files that commands read and write, and the terminal."""
