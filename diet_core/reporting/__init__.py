"""Figures, tables and HTML, as pure functions of records."""
