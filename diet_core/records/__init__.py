"""Settings and results as frozen data, which is enough to redraw every figure without a model."""
