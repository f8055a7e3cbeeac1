"""Work on the stored data that no turn asks for: timers, pruning, moves, restores and copies."""
