"""Is the concept really gone, and is the rest unharmed? Registered checks over lazy evidence."""
