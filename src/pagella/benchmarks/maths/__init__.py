"""Mathematics with a chain of thought: GSM8K, MMLU-ProX and PolyMath, in Italian."""
