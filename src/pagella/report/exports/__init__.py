"""Results as files for other programs. Each format turns results into named texts."""
