"""The functions beneath the commands. Those that `pagella` re-exports are public."""
