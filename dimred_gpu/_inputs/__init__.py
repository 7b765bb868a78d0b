"""Checks at the public edge: whatever users pass becomes a few well-formed types."""
