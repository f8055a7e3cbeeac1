"""Changes of several steps: one approval for all of them, and a rollback if one fails."""
