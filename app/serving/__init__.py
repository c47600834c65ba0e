"""The server behind the page: its visitors' data, and the queue that runs the model for them.

Start with lab.py. The `Lab` is what all requests share, a `Visitor` is the sender of one request,
and a `Session` (sessions.py) holds that visitor's uploads and runs, as far as memory.py allows.
Work with a model is a `Job` (jobs.py), which waits its turn in scheduler.py. The page's scripts
call routes.py, which answers with state.py, and programs call endpoint.py.
"""
