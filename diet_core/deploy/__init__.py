"""Getting a laptop or a Hugging Face Space ready to serve."""
