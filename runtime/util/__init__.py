"""Small pure helpers. Hosts may import these."""
