"""Takedowns from a policy, in an index of every photo that is no shot."""
