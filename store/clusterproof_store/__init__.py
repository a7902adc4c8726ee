"""The service's persistent state: records in Redis, their transitions, blobs and migrations."""
