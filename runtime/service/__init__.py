"""The way in: every message, command and console request goes through these services."""
