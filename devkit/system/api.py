"""Requests to a Kubernetes API server: the login, the connection, and failures as devkit's own errors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from devkit.core import kubectl, scope
from devkit.core.errors import DevkitError
from devkit.core.log import logger
from devkit.system import login


class Unreachable(DevkitError):
    """The API server did not answer."""


class ApiError(DevkitError):
    """The API server refused a request."""

    advice = "correct what the message names, and try again"

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message, fix=self.advice)
        self.status = status


class Unauthorized(ApiError):
    """The server does not accept the login."""

    advice = "log in again, or renew the token in your kubeconfig"


class Forbidden(ApiError):
    """The user lacks the right to do this."""

    advice = "ask the cluster's administrator for that right"


class NotFound(ApiError):
    """There is no such object, or no such kind."""

    advice = "check the name, and that `devkit status` shows the stack as ready"


class NotAnApi(ApiError):
    """Something answered, but it is not a Kubernetes API server."""

    advice = "check the context's server address, and whether a proxy wants you to sign in"


class Conflict(ApiError):
    """The object exists already, or has changed since it was read."""


_ERRORS = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict}


class Api:
    """One named context of a kubeconfig. The current context is never read or changed."""

    def __init__(self, context: str, kubeconfig: Path | None = None) -> None:
        self.context = context
        self.kubeconfig = str(kubeconfig or scope.variable("KUBECONFIG") or Path.home() / ".kube/config")
        self._own_file = bool(kubeconfig)
        direct = login.direct(context, Path(kubeconfig)) if kubeconfig else None
        self._connection = direct or login.through_official_client(context, self.kubeconfig)
        if plugin := self._connection.failed_plugin:
            raise Unauthorized(401, f"the login of context {context!r} failed in `{plugin}`")
        self.namespace = self._connection.namespace

    def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        content_type: str = "application/json",
        timeout: float | None = 60,
    ) -> urllib3.BaseHTTPResponse:
        """Send a request and return the unread response. Query values of None are left out."""
        headers = {"Content-Type": content_type, "User-Agent": "devkit", **self._connection.headers()}
        given = {key: value for key, value in (query or {}).items() if value is not None}
        target = f"{path}?{urlencode(given)}" if given else path
        try:
            response = self._connection.pool.request(
                method,
                self._connection.server.rstrip("/") + target,
                body=None if body is None else _encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=5, read=timeout),
                retries=urllib3.Retry(total=2, connect=0, raise_on_status=False),
                preload_content=False,
            )
        except urllib3.exceptions.HTTPError as error:
            logger.debug("%s %s: no answer", method, target)
            raise self.unreachable(error) from error
        logger.debug("%s %s: %d", method, target, response.status)
        if response.status >= 400:
            raise self._refusal(response)
        return response

    def text(self, method: str, path: str, **options: Any) -> str:
        """Send a request, with the options of `open`, and return the response's body."""
        try:
            return self.open(method, path, **options).data.decode(errors="replace")
        except urllib3.exceptions.HTTPError as error:
            raise self.unreachable(error) from error

    def json(self, method: str, path: str, **options: Any) -> Any:
        """Send a request, with the options of `open`, and return the parsed response."""
        try:
            return json.loads(self.text(method, path, **options))
        except json.JSONDecodeError as error:
            raise NotAnApi(
                200, f"{self._connection.server} answers, but not with JSON, as an API would"
            ) from error

    def kubectl(self, *args: str) -> str:
        """Return a kubectl command for the user to paste, which reaches this cluster."""
        file = self.kubeconfig if self._own_file else None
        return kubectl.command(*args, context=self.context, kubeconfig=file)

    def unreachable(self, error: Exception) -> Unreachable:
        """Turn a failure of the connection into devkit's own error."""
        cause = getattr(error, "reason", None) or error
        return Unreachable(
            f"the API server at {self._connection.server} does not answer: {cause.__cause__ or cause}",
            fix="run `devkit up` for a local cluster; for another, check your network and kubeconfig",
        )

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> ApiError:
        text = response.data.decode(errors="replace")
        try:
            message = json.loads(text)["message"]
        except (ValueError, KeyError, TypeError):
            message = text.strip() or f"HTTP {response.status}"
        if response.status == 401:
            message = f"the cluster does not accept the login of context {self.context!r} (401 {message})"
        return _ERRORS.get(response.status, ApiError)(response.status, message)


def _encode(body: Any) -> bytes:
    """Encode as JSON with raw UTF-8: the server reads an apply as YAML, which rejects surrogate pairs."""
    return json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
