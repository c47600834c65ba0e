"""Run folders, and exporting an edited model."""
