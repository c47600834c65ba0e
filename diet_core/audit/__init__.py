"""The audit of a finished run: is the concept really gone, and is the rest unharmed?"""
