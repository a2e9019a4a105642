"""Asks a Gym for rewards, in the `/verify` format of NeMo Gym's resources servers."""

import http.client
import json
import math
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from typing import Any

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class GymError(Exception):
    """No reward could be had. Training must stop, because a made-up 0 would teach the model something."""


class Gym:
    def __init__(
        self, url: Callable[[], str], *, timeout: float = 20, pauses: Sequence[float] = (1, 2, 4, 8)
    ) -> None:
        """`url` is asked again after each failure, since a Gym that was restarted has a new address."""
        self._find, self._url, self._timeout, self._pauses = url, url(), timeout, pauses
        self.verified = 0

    def verify(self, prompt: str, completion: str, **task: Any) -> float:
        """`task` is what the Gym judges by, such as `expected_answer`."""
        text = {"type": "output_text", "text": completion, "annotations": []}
        message = {
            "id": "message",
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [text],
        }
        response = {"id": "response", "created_at": time.time(), "model": "policy", "object": "response"}
        response |= {"parallel_tool_calls": False, "tool_choice": "none", "tools": [], "output": [message]}
        asked = {"input": [{"role": "user", "content": prompt}]}
        reply = self._call("/verify", {"responses_create_params": asked, "response": response, **task})
        reward = reply.get("reward")
        if not isinstance(reward, int | float) or not math.isfinite(reward) or reply.get("failure_kind"):
            raise GymError(f"the Gym at {self._url} gave no reward: {json.dumps(reply)[:500]}")
        self.verified += 1
        return float(reward)

    def statistics(self) -> dict[str, Any]:
        """What devkit's own Gym has counted. Other Gyms have no such page."""
        try:
            return fetch(f"{self._url}/stats", timeout=self._timeout)
        except (OSError, ValueError):
            return {}

    def _call(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        for pause in (*self._pauses, None):
            try:
                return fetch(self._url.rstrip("/") + path, body, timeout=self._timeout)
            except (OSError, ValueError, http.client.HTTPException) as error:
                if (
                    isinstance(error, urllib.error.HTTPError)
                    and error.code < 500
                    and error.code not in (408, 429)
                ):
                    detail = error.read(500).decode(errors="replace")
                    raise GymError(
                        f"the Gym at {self._url} refused the request ({error.code}): {detail}"
                    ) from error
                cause = error
            if pause is not None:
                print(f"The Gym at {self._url} failed ({cause}); trying again in {pause:g} s", flush=True)
                time.sleep(pause)
                self._url = self._find()
        raise GymError(f"the Gym at {self._url} failed {len(self._pauses) + 1} times: {cause}")


def fetch(url: str, body: dict[str, Any] | None = None, *, timeout: float) -> dict[str, Any]:
    data = None if body is None else json.dumps(body).encode()
    with _DIRECT.open(
        urllib.request.Request(url, data, {"Content-Type": "application/json"}), timeout=timeout
    ) as reply:
        answer = json.load(reply)
    if not isinstance(answer, dict):
        raise ValueError("the answer is not a JSON object")
    return answer
