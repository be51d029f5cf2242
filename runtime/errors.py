"""The one error that users are meant to see."""


class SparsightError(Exception):
    """A problem with the user's input or environment. Its message names the cause."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise SparsightError(message)
