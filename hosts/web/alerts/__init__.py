"""Alert hooks: who may post to one, and what the post says."""
