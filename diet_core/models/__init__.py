"""Vision-language models behind one interface, with their frozen part cached."""
