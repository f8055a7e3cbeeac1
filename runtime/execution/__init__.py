"""A call from proposal to outcome: preparing it, deciding on it, starting it and recording its end."""
