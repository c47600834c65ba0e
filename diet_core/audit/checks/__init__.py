"""The checks. A module that is added here registers its own, and they join every audit."""
