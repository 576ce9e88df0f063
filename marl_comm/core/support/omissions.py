"""Parts of a user's input that a task leaves out.

A stored run plays on without them, as it trained. A new run or score is refused.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class OmissionWarning(UserWarning):
    """Tells what is left out. `refusal` gives the cause and the fix to one who asks anew."""

    def __init__(self, message: str, refusal: str = "") -> None:
        super().__init__(message)
        self.refusal = refusal or message


@contextmanager
def refusing_omissions() -> Iterator[None]:
    """Within this, an `OmissionWarning` is a `ValueError`."""
    try:
        with warnings.catch_warnings(action="error", category=OmissionWarning):
            yield
    except OmissionWarning as omission:
        raise ValueError(omission.refusal) from None
