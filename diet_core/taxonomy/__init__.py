"""Everyday things with their parents, in which a concept's relatives are looked up."""
