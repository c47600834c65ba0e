"""Pure tensor functions: the Poincaré ball, optimal transport and the disk layout."""
