"""The course as static files: the lessons and an explorer of recorded runs."""
