"""What is made from the records afterwards: a timeline, a policy's replay, and suggested rules."""
