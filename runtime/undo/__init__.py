"""Records what calls change in a channel's folder, and takes a turn back when a person sends `!undo`."""
