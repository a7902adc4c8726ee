"""The Celery worker, which runs the steps of jobs, delivers webhooks and maintains the store."""
