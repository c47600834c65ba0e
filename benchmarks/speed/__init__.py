"""How long things take. Run these on an idle machine."""
