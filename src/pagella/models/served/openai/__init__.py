"""Servers that speak OpenAI's protocol: vLLM, SGLang, `transformers serve` and hosted APIs."""
