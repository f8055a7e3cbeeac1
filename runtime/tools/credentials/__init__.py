"""Credential files: which they are, which calls would read them, and how their values stay hidden."""
