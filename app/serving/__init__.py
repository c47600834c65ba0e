"""What the server holds and does for its visitors: sessions, the queue, caches and the endpoint."""
