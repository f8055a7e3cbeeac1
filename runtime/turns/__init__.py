"""A turn from request to answer: what comes next, what the model is sent, and the loop that runs it."""
