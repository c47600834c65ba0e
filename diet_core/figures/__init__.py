"""Runs and audits as Plotly figures and tables, for the page and for offline reports."""
