"""Whatever answers requests: local models, endpoints, clusters and the parser."""
