"""Colours and text, at a size that suits the frame."""

import functools

import cv2

from sparsight.runtime.vectors.subset import U8

Colour = tuple[int, int, int]  # blue, green, red

WHITE, GREY, DIM, DARK = (245, 245, 245), (185, 180, 175), (95, 88, 82), (24, 20, 16)
ACCENTS: tuple[Colour, ...] = ((150, 230, 70), (70, 190, 255), (255, 190, 110), (220, 140, 255))
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@functools.cache
def _font(height: float) -> tuple[float, int]:
    """The scale and stroke for capitals of this height. OpenCV 4 and 5 size the same font differently."""
    return height / cv2.getTextSize("H", _FONT, 1, 1)[0][1] * 1.08, max(round(height / 11), 1)


def text_width(text: str, height: float) -> int:
    return int(cv2.getTextSize(text, _FONT, *_font(height))[0][0])


def write(image: U8, text: str, x: float, baseline: float, height: float, colour: Colour, right: bool = False) -> None:
    scale, stroke = _font(height)
    origin = round(x - (text_width(text, height) if right else 0)), round(baseline)
    cv2.putText(image, text, origin, _FONT, scale, colour, stroke, cv2.LINE_AA)


def fill(image: U8, left: float, top: float, width: float, height: float, colour: Colour) -> None:
    cv2.rectangle(image, (round(left), round(top)), (round(left + width), round(top + height)), colour, cv2.FILLED)
