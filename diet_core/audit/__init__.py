"""Is the concept really gone? Checks that go beyond the paper's one measure."""
