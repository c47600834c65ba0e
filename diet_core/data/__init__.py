"""Images, names and datasets, and the task made from them."""
