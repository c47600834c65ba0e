"""`diet bench`: compare methods over a grid of concepts and seeds. A *cell* is one run of it."""
