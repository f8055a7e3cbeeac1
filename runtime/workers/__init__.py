"""Running actions on other machines: the bot's side, the worker's side, and the row that they share."""
