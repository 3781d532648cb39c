"""Bundles that run in a browser or in Node."""
