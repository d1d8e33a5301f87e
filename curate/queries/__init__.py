"""From attribute names to search queries and their opposites."""
