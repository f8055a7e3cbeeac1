"""Runs cases against a model with no tool really running, and turns a real turn into a case."""
