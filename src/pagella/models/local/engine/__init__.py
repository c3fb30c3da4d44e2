"""Tokens in, log-probabilities out, with each distinct prefix computed once."""
