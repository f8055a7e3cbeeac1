"""Provides each channel's folder and sandbox, and notices changes to its files."""
