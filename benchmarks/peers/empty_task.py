"""The lower bound on a job's cost: a Celery task that does nothing, with its result in Redis."""

import os

from celery import Celery

URL = os.environ["EMPTY_TASK_REDIS_URL"]
app = Celery("empty_task", broker=URL, backend=URL)


@app.task(name="nothing")
def run_empty_task() -> None:
    return None
