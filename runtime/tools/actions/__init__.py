"""Actions: the programs that an admin declares in the config."""
