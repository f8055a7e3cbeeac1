"""A channel's folder and sandbox, and how changes to its files are noticed."""
