"""Prompts, the votes on them, who must approve, and the grants that admins make in chat."""
