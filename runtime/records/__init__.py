"""What is made from the records afterwards: a timeline, a replay under another policy, and suggested rules."""
