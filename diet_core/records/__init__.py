"""Plain, frozen results: enough to redraw every figure without a model."""
