"""Mute: this project's edit of the text tower, from names alone. docs/methods.md explains it."""
