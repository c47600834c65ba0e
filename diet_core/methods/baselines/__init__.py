"""The published methods that DIET is compared with. Each file holds one, with its variants."""
