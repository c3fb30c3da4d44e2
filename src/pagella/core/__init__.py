"""What every other layer builds on: types, files, run folders and statistics."""
