"""How well the methods work, on concepts that no default was chosen on."""
