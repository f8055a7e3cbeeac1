"""The parts of `sayso eval` that deal with files, options and the terminal."""
