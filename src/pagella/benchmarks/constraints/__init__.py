"""Linguistic control: constrained generation and self-validation (Ciaccio et al. 2024)."""
