"""The words that ship: everyday things and their kinds, well-known names, and sentences."""
