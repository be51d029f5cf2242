"""The external archive of a search: everything found so far that nothing else beats."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item")
Point = tuple[float, ...]  # objectives, all minimised


def _covers(first: Point, second: Point) -> bool:
    return all(one <= other for one, other in zip(first, second, strict=True))


class ParetoArchive(Generic[Item]):
    """`items` are in the order in which they entered. Of equal points, the first stays."""

    def __init__(self, point_of: Callable[[Item], Point], items: Iterable[Item] = ()) -> None:
        self._point_of = point_of
        self.items = list(items)

    def covers(self, point: Point) -> bool:
        """Whether a member is as good in every objective. Ask before a costly item is made."""
        return any(_covers(self._point_of(item), point) for item in self.items)

    def offer(self, item: Item) -> bool:
        """Whether it entered. It pushes out the members that it beats."""
        point = self._point_of(item)
        if self.covers(point):
            return False
        self.items = [*(other for other in self.items if not _covers(point, self._point_of(other))), item]
        return True
