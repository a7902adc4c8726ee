"""The client's exceptions, other than InputError."""


class ServiceError(Exception):
    """A failure that is not caused by the input. The command exits with status 1."""


class JobFailedError(ServiceError):
    """The service is available, but the job failed or was canceled."""
