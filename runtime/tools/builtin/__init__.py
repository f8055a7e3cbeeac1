"""The shell and file tools."""
