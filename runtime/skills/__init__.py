"""Skills: the Agent Skills folders and Markdown runbooks that a team gives the model to read."""
