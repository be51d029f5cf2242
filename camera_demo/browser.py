"""The demo as a web page. The page asks for each frame, so a stalled browser simply stops asking."""

import asyncio
import contextlib
import ipaddress
import secrets
import threading
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any
from urllib.parse import quote

import cv2
import msgspec
from aiohttp import web

from sparsight.camera_demo.loop import Demo
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.vectors.subset import U8

MIN_TOKEN = 12
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Control(msgspec.Struct):
    key: str = ""
    click: tuple[float, float] | None = None


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


class BrowserView:
    def __init__(self, demo: Demo, host: str = "127.0.0.1", port: int = 0, token: str | None = None) -> None:
        require(
            token or _is_loopback(host),
            f"listening on {host} shows the camera to others, so it needs --token or SPARSIGHT_TOKEN",
        )
        require(not token or len(token) >= MIN_TOKEN, f"the token must have at least {MIN_TOKEN} characters")
        self._demo, self._token, self._local = demo, token, _is_loopback(host)
        self._number, self._canvas, self._encoded = 0, None, (0, b"")
        self._loop, self._fresh = asyncio.new_event_loop(), asyncio.Event()
        application = web.Application(middlewares=[self._guard], client_max_size=1024)
        application.add_routes(
            [web.get("/", self._page), web.get("/frame", self._frame), web.post("/control", self._control)]
        )
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.2)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._await(self._runner.setup())
        try:
            self._await(web.TCPSite(self._runner, host, port).start())
        except (OSError, OverflowError) as error:
            self.close()
            raise SparsightError(f"cannot listen on {host} port {port}: {getattr(error, 'strerror', error)}") from error
        # The token goes in the fragment, which a browser never sends or logs.
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._runner.addresses[0][1]}/" + (
            f"#{quote(token)}" if token else ""
        )

    def _await(self, work: Any) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Callable[[web.Request], Awaitable[Any]]) -> Any:
        # Another site can point its own name at 127.0.0.1, so the name that was asked for is checked too.
        if self._local and not _is_loopback(request.host.rpartition(":")[0] or request.host):
            raise web.HTTPForbidden(text="wrong Host")
        if request.headers.get("Origin", f"//{request.host}").partition("//")[2] != request.host:
            raise web.HTTPForbidden(text="wrong Origin")
        given = request.headers.get("X-Token", "").encode(errors="replace")
        if self._token and request.path != "/" and not secrets.compare_digest(given, quote(self._token).encode()):
            raise web.HTTPForbidden(text="wrong token")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def _page(self, _: web.Request) -> web.Response:
        return web.Response(
            text=(resources.files("sparsight.camera_demo") / "page.html").read_text(encoding="utf-8"),
            content_type="text/html",
        )

    async def _frame(self, request: web.Request) -> web.Response:
        if self._canvas is None or request.query.get("after") == str(self._number):
            try:
                await asyncio.wait_for(self._fresh.wait(), 1)
            except TimeoutError:
                return web.Response(status=204)
        if self._encoded[0] != self._number and self._canvas is not None:
            self._encoded = (
                self._number,
                cv2.imencode(".jpg", self._canvas, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes(),
            )
        return web.Response(
            body=self._encoded[1], content_type="image/jpeg", headers={"X-Frame": str(self._encoded[0])}
        )

    async def _control(self, request: web.Request) -> web.Response:
        try:
            control = msgspec.json.decode(await request.read(), type=_Control)
        except msgspec.DecodeError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        self._demo.press(control.key)
        if control.click:
            self._demo.overlay.click(*control.click)
        return web.Response(status=204)

    def _publish(self, canvas: Any) -> None:
        self._number, self._canvas = self._number + 1, canvas
        self._fresh.set()
        self._fresh.clear()

    def show(self, canvas: U8 | None) -> None:
        if canvas is not None:
            self._loop.call_soon_threadsafe(self._publish, canvas)

    def close(self) -> None:
        self._await(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
