"""An HTTP client for the SDKs that stays cheap with many requests in flight.

httpx's own pool looks at every connection for every request, and two of the SDKs cap it at 100.
This client keeps httpx's interface and sends through aiohttp, with no cap: the engine sets it.
"""

from __future__ import annotations

import socket
import urllib.request
from functools import cache
from types import ModuleType
from typing import Any

import aiohttp

# The openai SDK uses httpx if it finds it in sys.modules, even half imported by another provider's
# thread. Replies that were paid for would then be lost, so it is made whole before any request.
import httpx as _httpx  # noqa: F401
from yarl import URL

_CONNECT_SECONDS = 20.0
_KEEP_ALIVE_SECONDS = 60


class NotConnected(Exception):
    """No connection was made, so nothing was sent."""


class ProxyRefused(Exception):
    """The proxy will not open a tunnel for us, so nothing was sent or will be."""


class Interrupted(Exception):
    """The connection failed when the request may already have been served."""


def http_client(httpx: ModuleType, timeout: float) -> Any:
    """An ``AsyncClient`` of the given module, which is ``httpx`` or ``httpx2``."""
    client = httpx.AsyncClient(
        transport=_Transport(httpx, timeout),
        timeout=timeout,
        trust_env=False,
        follow_redirects=True,
    )
    # Merging httpx's default headers into each request is slow, and aiohttp has its own.
    client.headers.clear()
    return client


class _Transport:
    """An httpx transport that sends through aiohttp. ``timeout`` is for requests that set none."""

    def __init__(self, httpx: ModuleType, timeout: float) -> None:
        self._httpx = httpx
        self._timeout = timeout
        self._session: aiohttp.ClientSession | None = None

    async def handle_async_request(self, request: Any) -> Any:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, socket_factory=_kept_alive),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        seconds = request.extensions.get("timeout", {}).get("read") or self._timeout
        url = request.url
        try:
            async with self._session.request(
                request.method,
                # Credentials in the URL are already a header, and aiohttp refuses both at once.
                URL(str(url), encoded=True).with_user(None),
                headers=request.headers.multi_items(),
                data=await request.aread() or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=seconds),
                proxy=_proxy(url.scheme, url.host),
                ssl=_certificates(self._httpx) if url.scheme == "https" else True,
            ) as response:
                stream = self._httpx.ByteStream(await response.read())
        except aiohttp.ClientHttpProxyError as error:
            said = f"the proxy {_proxy(url.scheme, url.host)} answered HTTP {error.status}"
            passing = error.status >= 500 or error.status in (408, 429)
            raise (NotConnected if passing else ProxyRefused)(said) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotConnected(str(error)) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Interrupted(str(error) or type(error).__name__) from None
        headers = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
        return self._httpx.Response(response.status, headers=headers, stream=stream)

    async def aclose(self) -> None:
        if self._session is not None:
            await self._session.close()


def _kept_alive(address: tuple[Any, ...]) -> socket.socket:
    """A socket that routers will not drop for being silent while a long reply is written."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    if hasattr(socket, "TCP_KEEPIDLE"):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEP_ALIVE_SECONDS)
    return made


@cache
def _certificates(httpx: ModuleType) -> Any:
    return httpx.create_ssl_context()


@cache
def _proxy(scheme: str, host: str) -> str | None:
    """The proxy that the environment names. aiohttp would look it up for every request."""
    if host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
