"""What a run did to the model, in numbers and in plain words."""
