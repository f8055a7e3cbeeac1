"""What a signed-in person may see and decide, with a check of their rights. Each page has a module."""
