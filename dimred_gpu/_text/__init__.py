"""Text as counts of words."""
