"""The command line: it parses arguments, calls the API and prints."""

from pagella.cli.app import main

__all__ = ["main"]
