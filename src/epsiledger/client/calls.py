"""Call a gateway over HTTP."""

import json
import ssl
import time
import uuid
import weakref
from collections.abc import Iterator
from typing import Any, Self

import httpx

Reply = dict[str, Any]

_PAUSES = (0.2, 0.4, 0.6, 0.8, 1.0, 1.0)  # before each retry: enough for a gateway to start
_TIMEOUT = httpx.Timeout(None, connect=10)


class RequestFailed(Exception):
    """`code` is the gateway's, such as `budget_spent`, if it answered."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Client:
    def __init__(self, url: str, token: str, tls: ssl.SSLContext | None = None) -> None:
        if not token.strip() or not token.isascii():
            raise RequestFailed("Set EPSILEDGER_TOKEN to a token from `epsiledger token USER`.")
        if not url.lower().startswith(("http://", "https://")):
            raise RequestFailed(f"The gateway's URL must start with https:// or http://: {url}")
        if url.startswith("http:"):  # loading certificates is slow; this trusts none
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._url, self._http = url.rstrip("/"), httpx.Client(timeout=_TIMEOUT, verify=tls or True)
        self.close = weakref.finalize(self, self._http.close)
        self._headers = {
            "Authorization": f"Bearer {token.strip()}",
            "Content-Type": "application/json",
        }

    def query(self, request: Reply) -> Reply:
        """The key makes it safe to ask again if the connection breaks after the charge."""
        return self.call("POST", "/v1/query", request, {"Idempotency-Key": str(uuid.uuid4())})

    def estimate(self, request: Reply) -> Reply:
        return self.call("POST", "/v1/estimate", request)

    def budget(self) -> Reply:
        return self.call("GET", "/v1/budget")

    def call(
        self, method: str, path: str, body: Reply | None = None, headers: Reply | None = None
    ) -> Reply:
        for pause in (*_PAUSES, None):
            try:
                response = self._http.request(
                    method,
                    self._url + path,
                    content=None if body is None else json.dumps(body, default=str),
                    headers=self._headers | (headers or {}),
                )
                break
            except (httpx.TransportError, httpx.InvalidURL) as error:
                if pause is None:
                    raise self._unreachable(error) from None
                time.sleep(pause)
        return self._reply(response)

    def download(self, path: str) -> Iterator[bytes]:
        """It fails if the gateway stops before the end."""
        has_begun = False
        try:
            url = self._url + path
            with self._http.stream("GET", url, headers=self._headers) as response:
                if not response.is_success or "Content-Disposition" not in response.headers:
                    response.read()
                    self._reply(response)
                    raise RequestFailed(f"{self._url} is not a gateway: it sent no file.")
                has_begun = True
                yield from response.iter_bytes()
        except (httpx.TransportError, httpx.InvalidURL) as error:
            cut_short = RequestFailed("The gateway stopped before the end. Its log says why.")
            raise cut_short if has_begun else self._unreachable(error) from None

    def _unreachable(self, error: Exception) -> RequestFailed:
        return RequestFailed(
            f"No gateway answers at {self._url} ({error}). "
            "Start `epsiledger serve`, or set EPSILEDGER_URL."
        )

    def _reply(self, response: httpx.Response) -> Reply:
        if "json" not in response.headers.get("Content-Type", ""):
            raise RequestFailed(f"{self._url} is not a gateway: it gave {response.status_code}.")
        reply: Reply = response.json()
        if response.is_error:
            code = reply.get("code")
            raise RequestFailed(f"{code or response.status_code}: {reply.get('detail')}", code)
        return reply


class TypedClient:
    """A refusal raises RequestFailed."""

    def __init__(self, url: str, token: str, tls: ssl.SSLContext | None = None) -> None:
        self._client = Client(url, token, tls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()
