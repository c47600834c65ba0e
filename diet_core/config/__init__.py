"""Settings, the registry that methods fill, and where files live."""
