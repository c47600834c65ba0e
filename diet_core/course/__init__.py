"""The course: lessons with their recorded runs, and the static site that shows them."""
