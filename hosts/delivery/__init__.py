"""Sends each conversation's outbox to its chat, in order and within the platform's rate limits."""
