"""What each conversation holds: its queue, its outbox, its threads, attachments and notes."""
