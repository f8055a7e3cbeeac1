"""The program that runs each command: it confines the command, enforces its limits, and ends it.

It starts once for each call, without site-packages. So these modules import only the standard library, and
those that load before the command starts avoid its slow parts, such as `typing`, `enum` and `re`.
"""
