"""The room: a live class, in which an instructor leads students through the lessons.

The class ends with a challenge: students hand in runs that hide a breed, and then attack each
other's with search queries. challenge.py has the rules, judge.py applies them, and board.py ranks
the entries. room.py guards the class's data, whose format is in register.py.
"""
