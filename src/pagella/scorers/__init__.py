"""Scorers: from a model's outputs to the marks of each item."""
