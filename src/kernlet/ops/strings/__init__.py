"""Functions on strings. A tensor holds each as `bytes`, and all work on them is a host step."""
