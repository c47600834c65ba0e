"""Settings, the training loop, and the record of a run on disk and in memory."""
