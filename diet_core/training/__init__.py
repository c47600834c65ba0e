"""From a task to a run: encoding, the training loop, and the events that it yields."""
