"""Saved formats: run folders, links, and exported models."""
