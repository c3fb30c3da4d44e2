"""The readers of EVALITA files that are no ordinary tables."""
