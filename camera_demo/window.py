"""The demo in a desktop window."""

import re
import subprocess
import sys
from typing import Any

import cv2

from sparsight.camera_demo.loop import Demo, Look
from sparsight.runtime.vectors.subset import U8

TITLE = "Sparsight"
_KEYS = {
    27: "q",
    65361: "ArrowLeft",
    65363: "ArrowRight",
    63234: "ArrowLeft",
    63235: "ArrowRight",
    2424832: "ArrowLeft",
    2555904: "ArrowRight",
}


def can_open_window() -> bool:
    """Tried in another process, since without a display the toolkit ends the one that asks."""
    if re.search(r"GUI:\s+NONE", cv2.getBuildInformation()):
        return False
    return (
        subprocess.run(
            [sys.executable, "-P", "-c", "import cv2; cv2.namedWindow('probe')"], capture_output=True
        ).returncode
        == 0
    )


class Window:
    draws_itself = False
    has_viewer = True

    def __init__(self, demo: Demo) -> None:
        self._demo, self._size = demo, (0, 0)
        cv2.namedWindow(TITLE, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
        cv2.setMouseCallback(TITLE, self._mouse)

    def _mouse(self, event: int, x: int, y: int, *_: Any) -> None:
        if event == cv2.EVENT_LBUTTONDOWN and all(self._size):
            self._demo.overlay.click(x, y)

    def show(self, look: Look | None, canvas: U8 | None) -> None:
        if canvas is not None:
            if canvas.shape[1::-1] != self._size:
                self._size = canvas.shape[1], canvas.shape[0]
                cv2.resizeWindow(
                    TITLE, *(round(side * min(1600 / self._size[0], 900 / self._size[1], 1)) for side in self._size)
                )
            cv2.imshow(TITLE, canvas)
        code = cv2.waitKeyEx(1)
        if code in _KEYS or 0 < code < 128:
            self._demo.controls.press(_KEYS.get(code) or chr(code))
        self._demo.controls.stopping |= all(self._size) and cv2.getWindowProperty(TITLE, cv2.WND_PROP_VISIBLE) == 0

    def close(self) -> None:
        cv2.destroyAllWindows()
