"""Tasks of CALAMITA, and the scorer of SQuAD-it."""
