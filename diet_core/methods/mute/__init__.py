"""Mute: an edit of the text tower, from names alone. method.py explains it."""
