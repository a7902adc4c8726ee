"""The connection to the Redis server, and what the service requires of that server."""
