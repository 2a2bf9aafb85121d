"""Names and cells come from other people's files, and a terminal obeys the control characters in them."""

import re

# The control characters but tab and line feed, and those that reverse the direction of the text.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""Return text with its control characters spelled out.

    >>> print(printable("\x1b[2Jage"))
    \x1b[2Jage
    """
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
