"""Turns events into bubbles that fit a platform."""
