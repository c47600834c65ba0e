"""From a task to a run. Start with trainer.py for the loop, and pipeline.py for the whole."""
