"""The audit log, and the hash chain that makes a change to it visible."""
