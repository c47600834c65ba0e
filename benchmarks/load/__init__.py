"""A server under many visitors. Run these on an idle machine."""
