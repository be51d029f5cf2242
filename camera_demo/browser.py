"""The demo as a web page. The page asks for each frame, so a stalled browser simply stops asking."""

import asyncio
import concurrent.futures
import contextlib
import ipaddress
import secrets
import threading
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Annotated, Any
from urllib.parse import quote

import cv2
import msgspec
from aiohttp import MultipartWriter, web

from sparsight.camera_demo.counting_command import Invocation
from sparsight.camera_demo.loop import Demo, Look
from sparsight.camera_demo.page_state import demo_state, frame_state
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.tracking.shapes import LINE_CORNERS
from sparsight.runtime.vectors.subset import U8

MIN_TOKEN = 12
MAX_SIDE = 1920  # of the picture that is sent
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Shape(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(max_length=40)]
    points: list[tuple[int, int]]


class _Control(msgspec.Struct):
    key: str = ""
    channel: Annotated[int, msgspec.Meta(ge=0)] = 0
    position: int | None = None
    threshold: float | None = None
    add: _Shape | None = None
    remove: str = ""


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def _jpeg(image: U8) -> bytes:
    scale = MAX_SIDE / max(image.shape)
    size = max(round(scale * image.shape[1]), 1), max(round(scale * image.shape[0]), 1)
    fitted = cv2.resize(image, size, interpolation=cv2.INTER_AREA) if scale < 1 else image
    return cv2.imencode(".jpg", fitted, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


class BrowserView:
    draws_itself = True

    def __init__(
        self, demo: Demo, invocation: Invocation, host: str = "127.0.0.1", port: int = 0, token: str | None = None
    ) -> None:
        require(
            token or _is_loopback(host),
            f"listening on {host} shows the camera to others, so it needs --token or SPARSIGHT_TOKEN",
        )
        require(not token or len(token) >= MIN_TOKEN, f"the token must have at least {MIN_TOKEN} characters")
        self._demo, self._invocation, self._token, self._local = demo, invocation, token, _is_loopback(host)
        self.has_viewer = False
        self._number, self._encoded = 0, (0, b"")
        self._look: Look | None = None
        self._fresh, self._closing = asyncio.Event(), asyncio.Event()
        listening: concurrent.futures.Future[int] = concurrent.futures.Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(host, port, listening)], daemon=True)
        self._thread.start()
        try:
            port = listening.result()
        except (OSError, OverflowError, UnicodeError) as error:
            raise SparsightError(f"cannot listen on {host} port {port}: {getattr(error, 'strerror', error)}") from error
        # The token goes in the fragment, which a browser never sends or logs.
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/" + (f"#{quote(token)}" if token else "")

    async def _serve(self, host: str, port: int, listening: "concurrent.futures.Future[int]") -> None:
        self._loop = asyncio.get_running_loop()
        application = web.Application(middlewares=[self._guard], client_max_size=8192)
        application.add_routes([web.get(path, self._file) for path in _FILES])
        application.add_routes(
            [web.get("/frame", self._frame), web.get("/state", self._state), web.post("/control", self._control)]
        )
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.2)
        try:
            await runner.setup()
            await web.TCPSite(runner, host, port).start()
            listening.set_result(runner.addresses[0][1])
            await self._closing.wait()
        except Exception as error:
            listening.set_exception(error)
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Callable[[web.Request], Awaitable[Any]]) -> Any:
        # Another site can point its own name at 127.0.0.1, so the name that was asked for is checked too.
        if self._local and not _is_loopback(request.host.rpartition(":")[0] or request.host):
            raise web.HTTPForbidden(text="wrong Host")
        if request.headers.get("Origin", f"//{request.host}").partition("//")[2] != request.host:
            raise web.HTTPForbidden(text="wrong Origin")
        given = request.headers.get("X-Token", "").encode(errors="replace")
        if (
            self._token
            and request.path not in _FILES
            and not secrets.compare_digest(given, quote(self._token).encode())
        ):
            raise web.HTTPForbidden(text="wrong token")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def _file(self, request: web.Request) -> web.Response:
        name, kind = _FILES[request.path]
        text = (resources.files("sparsight.camera_demo") / name).read_text(encoding="utf-8")
        return web.Response(text=text, content_type=kind)

    async def _frame(self, request: web.Request) -> web.Response:
        """The picture and its boxes come together, so that they never drift apart."""
        self.has_viewer = True
        if self._look is None or request.query.get("after") == str(self._number):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._fresh.wait(), 1)
        if self._look is None or request.query.get("after") == str(self._number):
            return web.Response(status=204)
        if self._encoded[0] != self._number:
            self._encoded = self._number, _jpeg(self._look.picture.image)
        body = MultipartWriter("form-data")
        body.append_json(frame_state(self._demo, self._look)).set_content_disposition("form-data", name="state")
        picture = body.append(self._encoded[1], {"Content-Type": "image/jpeg"})
        picture.set_content_disposition("form-data", name="picture", filename="frame.jpg")
        return web.Response(body=body, headers={"X-Frame": str(self._number)})

    async def _state(self, _: web.Request) -> web.Response:
        return web.json_response(demo_state(self._demo, self._invocation))

    async def _control(self, request: web.Request) -> web.Response:
        controls = self._demo.controls
        try:
            control = msgspec.json.decode(await request.read(), type=_Control)
            require(control.channel < len(controls.channels), "there is no such model")
            if shape := control.add:
                controls.add_shape(shape.name, shape.points, len(shape.points) == LINE_CORNERS)
        except (msgspec.DecodeError, SparsightError, OverflowError) as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        controls.press(control.key)
        if control.remove:
            controls.remove_shape(control.remove)
        if control.position is not None:
            controls.move(control.channel, control.position)
        if control.threshold is not None:
            controls.set_threshold(control.channel, control.threshold)
        return web.Response(status=204)

    def _publish(self, look: Look) -> None:
        self._number, self._look = self._number + 1, look
        self._fresh.set()
        self._fresh.clear()

    def show(self, look: Look | None, canvas: U8 | None) -> None:
        if look:
            self._loop.call_soon_threadsafe(self._publish, look)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
