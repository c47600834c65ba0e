"""Drawing with the model itself: an image is optimised until its embedding matches a text's."""
