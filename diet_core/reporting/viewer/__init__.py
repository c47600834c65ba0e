"""The browser view of a run, shared by the page and the offline report."""
