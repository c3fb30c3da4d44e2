"""Results: the scores of a stored evaluation, with their baselines, caveats and signature."""
