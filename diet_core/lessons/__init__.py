"""The lessons of the Learn tab. Their words are in assets/lessons."""
