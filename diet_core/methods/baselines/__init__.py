"""The published methods that DIET is compared with, one in each file."""
