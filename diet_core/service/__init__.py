"""Takedowns in a service: policies, and the stored indexes that they are applied to."""
