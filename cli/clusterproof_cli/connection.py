"""An HTTP connection to a service, with retries for transient failures."""

import os
from collections.abc import Callable
from typing import IO, Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_before_delay
from tenacity.wait import wait_random_exponential

from clusterproof.errors import InputError
from clusterproof_cli.errors import ServiceError
from clusterproof_cli.key_file import KEY_VARIABLE, read_local_key

LOOPBACK_HOSTS = {"127.0.0.1", "localhost", "::1"}
BAD_INPUT_STATUSES = {400, 404, 409, 413, 422}
TRANSIENT_STATUSES = {408, 429, 502, 503, 504}

_backoff: Callable[[RetryCallState], float] = wait_random_exponential(0.25, max=5)


class TransientError(ServiceError):
    def __init__(self, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Connection:
    def __init__(self, url: str, api_key: str | None, retry_timeout: float) -> None:
        base_url = _parse_url(url)
        is_local = base_url.host in LOOPBACK_HOSTS
        api_key = api_key or os.environ.get(KEY_VARIABLE)
        if not api_key and is_local:
            api_key = read_local_key(base_url.port or 80)
        headers = {b"Authorization": f"Bearer {api_key.strip()}".encode()} if api_key else {}
        try:
            self._http = httpx.Client(
                base_url=base_url,
                headers=headers,
                timeout=httpx.Timeout(300, connect=10),
                trust_env=not is_local,  # A proxy would see the key.
            )
        except ValueError, httpx.InvalidURL:  # Its message may quote the proxy's password.
            raise ServiceError(
                "ALL_PROXY, HTTP_PROXY or HTTPS_PROXY is not an http, https or socks5 URL"
            ) from None
        self._retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            wait=_compute_retry_delay,
            stop=stop_before_delay(retry_timeout),
            reraise=True,
        )
        # Until the first response, a refused connection more likely indicates a wrong URL than
        # an outage, so it is not retried.
        self._has_responded = False

    def close(self) -> None:
        self._http.close()

    def send_request(
        self, method: str, path: str, sink: IO[bytes] | None = None, **options: Any
    ) -> bytes:
        """Send a request with httpx's `options`; return the body, or write it to `sink`."""
        try:
            for attempt in self._retrying:
                with attempt:
                    is_retry = attempt.retry_state.attempt_number > 1
                    body = self._send_once(method, path, sink, is_retry, options)
        except TransientError:
            # Make subsequent cleanup requests, such as deleting uploads, fail without retries.
            self._has_responded = False
            raise
        return body

    def _send_once(
        self, method: str, path: str, sink: IO[bytes] | None, is_retry: bool, options: Any
    ) -> bytes:
        try:
            with self._http.stream(method, path, **options) as response:
                self._has_responded = True
                # An earlier DELETE may have succeeded although its response was lost.
                is_deleted = is_retry and method == "DELETE" and response.status_code == 404
                if not response.is_success and not is_deleted:
                    raise _build_error(response)
                if sink is None:
                    return response.read()
                sink.seek(0)
                sink.truncate()
                for chunk in response.iter_bytes():
                    sink.write(chunk)
                return b""
        except httpx.HTTPError as error:
            is_unreachable = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            if isinstance(error, httpx.LocalProtocolError):  # Its message would quote the key.
                raise InputError(
                    "the API key or idempotency key is not a valid HTTP header value"
                ) from None
            error_class = (
                ServiceError if is_unreachable and not self._has_responded else TransientError
            )
            raise error_class(f"no response from {self._http.base_url}: {error}") from None


def _compute_retry_delay(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return _backoff(state) + (error.retry_after if isinstance(error, TransientError) else 0)


def _parse_url(url: str) -> httpx.URL:
    try:
        if (base_url := httpx.URL(url)).scheme in ("http", "https") and base_url.host:
            return base_url
    except httpx.InvalidURL:
        pass
    raise InputError(f"server should be a URL such as http://127.0.0.1:8000, not {url!r}")


def _build_error(response: httpx.Response) -> Exception:
    response.read()
    if response.status_code == 401:
        return ServiceError(f"the server requires a valid API key; set {KEY_VARIABLE}")
    is_problem = response.headers.get("content-type") == "application/problem+json"
    status_line = f"{response.url} responded with {response.status_code} {response.reason_phrase}"
    detail = response.json()["detail"] if is_problem else status_line
    if response.status_code in TRANSIENT_STATUSES:
        seconds = response.headers.get("retry-after", "")
        return TransientError(detail, int(seconds) if seconds.isdecimal() else 0)
    is_bad_input = is_problem and response.status_code in BAD_INPUT_STATUSES
    return InputError(detail) if is_bad_input else ServiceError(detail)
