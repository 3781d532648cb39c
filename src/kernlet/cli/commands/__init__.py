"""Each command parses its arguments, calls the library and prints."""
