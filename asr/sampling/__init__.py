"""Choosing the next tokens: rules, penalties, and greedy, sampled and beam search."""
