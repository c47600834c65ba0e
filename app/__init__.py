"""The Gradio page. Imports within it are relative, because a wheel installs it as `diet_app`."""
