"""Requests to a Kubernetes API server: the login, the connection, and failures as devkit's own errors."""

import json
import logging
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3
import yaml

from devkit.core import scope
from devkit.core.errors import DevkitError, UsageError
from devkit.core.names import suggest

logging.getLogger("urllib3").setLevel(logging.ERROR)  # it warns of each retry


class Unreachable(DevkitError):
    """No answer came."""


class ApiError(DevkitError):
    """The server answered, and said no."""

    advice = "correct what the message names, and try again"

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message, fix=self.advice)
        self.status = status


class Unauthorized(ApiError):
    advice = "log in again, or renew the token in your kubeconfig"


class Forbidden(ApiError):
    advice = "ask the cluster's administrator for that right"


class NotFound(ApiError):
    advice = "check the name, and that `devkit status` shows the stack as ready"


class NotAnApi(ApiError):
    advice = "check the context's server address, and whether a proxy wants you to sign in"


class Conflict(ApiError):
    pass


_ERRORS = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict}


class Api:
    """One named context of a kubeconfig. The current context is never read or changed."""

    def __init__(self, context: str, kubeconfig: Path | None = None) -> None:
        # The official client knows every kind of login, but takes most of a second to import: commands
        # that need no cluster must not pay for it. Its typed models are slower still, and go unused.
        from kubernetes.client import Configuration, rest
        from kubernetes.config import ConfigException, kube_config

        self.context, self._own_file = context, bool(kubeconfig)
        self.kubeconfig = str(kubeconfig or scope.variable("KUBECONFIG") or Path.home() / ".kube/config")
        self._config = Configuration()
        try:
            merged = kube_config.KubeConfigMerger(self.kubeconfig).config
            contexts = {entry["name"]: entry for entry in (merged and merged.safe_get("contexts")) or []}
            if context not in contexts:
                raise UsageError(
                    f"{self.kubeconfig} has no context {context!r}", fix=suggest(context, contexts)
                )
            loader = kube_config.KubeConfigLoader(merged, active_context=context, config_base_path=None)
            loader.load_and_set(self._config)
        except (ConfigException, OSError, TypeError, ValueError, yaml.YAMLError) as error:
            raise UsageError(
                f"cannot use {self.kubeconfig}: {error}", fix="repair it, or point KUBECONFIG at another file"
            ) from error
        user = loader.current_context["context"].get("user")
        logins = {entry["name"]: entry.safe_get("user") or {} for entry in merged.safe_get("users") or []}
        plugin = logins.get(user, {}).get("exec")
        if plugin and not self._config.auth_settings() and not self._config.cert_file:
            # The client only logs that, and would go on with no login.
            raise Unauthorized(401, f"the login of context {context!r} failed in `{plugin.get('command')}`")
        self.namespace: str = loader.current_context["context"].get("namespace", "default")
        if urllib3.util.parse_url(self._config.host).host in ("127.0.0.1", "localhost"):
            self._config.proxy = None
        self._config.connection_pool_maxsize = 16
        self._pool: urllib3.PoolManager = rest.RESTClientObject(self._config).pool_manager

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
        headers = {"Content-Type": content_type, "User-Agent": "devkit"}
        headers |= {login["key"]: login["value"] for login in self._config.auth_settings().values()}
        given = {key: value for key, value in (query or {}).items() if value is not None}
        try:
            response = self._pool.request(
                method,
                self._config.host.rstrip("/") + path + (f"?{urlencode(given)}" if given else ""),
                body=None if body is None else _encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=5, read=timeout),
                retries=urllib3.Retry(total=2, connect=0, raise_on_status=False),
                preload_content=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise self.unreachable(error) from error
        if response.status >= 400:
            raise self._refusal(response)
        return response

    def text(self, method: str, path: str, **options: Any) -> str:
        try:
            return self.open(method, path, **options).data.decode(errors="replace")
        except urllib3.exceptions.HTTPError as error:
            raise self.unreachable(error) from error

    def json(self, method: str, path: str, **options: Any) -> Any:
        try:
            return json.loads(self.text(method, path, **options))
        except json.JSONDecodeError as error:
            raise NotAnApi(200, f"{self._config.host} answers, but not with JSON, as an API would") from error

    def kubectl(self, *args: str) -> str:
        """A command to paste, which reaches this cluster."""
        file = [f"--kubeconfig={self.kubeconfig}"] if self._own_file else []
        return shlex.join(["kubectl", *file, "--context", self.context, *args])

    def unreachable(self, error: Exception) -> Unreachable:
        cause = getattr(error, "reason", None) or error
        return Unreachable(
            f"the API server at {self._config.host} does not answer: {cause.__cause__ or cause}",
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
    """The server reads an applied object as YAML, which has no escapes in pairs, as JSON has for emoji."""
    return json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
