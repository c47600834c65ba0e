"""`diet bench`: concepts × methods × seeds, resumably."""
