"""The EVALITA shared tasks, and the readers of their files."""
