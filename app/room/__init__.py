"""A live class: who is in it, what they predict, and the challenge that they compete in."""
