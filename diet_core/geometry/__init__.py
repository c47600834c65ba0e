"""Pure functions: the Poincaré ball and disk, the sphere, subspaces and optimal transport."""
