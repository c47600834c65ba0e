"""Subspaces learnt from words alone: parts of speech, and themes."""
