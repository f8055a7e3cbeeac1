"""Runs actions, which are the programs that an admin declares in the config."""
