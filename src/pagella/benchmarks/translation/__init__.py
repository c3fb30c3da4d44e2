"""Translation between English and Italian."""
