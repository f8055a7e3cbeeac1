"""Turns that nobody typed: alerts and schedules."""
