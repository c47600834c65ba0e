"""Pure functions from a Run to Plotly figures."""
