"""From a task file and its data to requests, and the loop that asks them."""
