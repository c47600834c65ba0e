"""Pictures, names and collections, and the task made from them."""
