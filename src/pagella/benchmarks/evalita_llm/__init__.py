"""Evalita-LLM. Its scorers give lm-eval's figure, faults and all, and the shared task's own."""
