"""ITALIC, and the way in which its script reads a reply."""
