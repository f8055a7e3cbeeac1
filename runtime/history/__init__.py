"""Finds and describes a channel's earlier turns."""
