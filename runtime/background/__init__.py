"""Background jobs and watches, which go on while their conversation is free for other turns."""
