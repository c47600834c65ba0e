"""Takedowns: one edit from a policy, and the scan, patch and audit of a stored index."""
