"""The page's tabs, and the controls that they share."""
