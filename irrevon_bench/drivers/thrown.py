"""Tells the author of an arm where it threw. The event log holds only the exception's type."""

import logging
import os
from pathlib import Path
from traceback import walk_tb

_OURS = f"{Path(__file__).parent.parent}{os.sep}"
_told: set[tuple[str, int]] = set()


def tell_author(error: BaseException) -> None:
    """Once for each line in each process, and never for a built-in arm."""
    places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    theirs = [place for place in places if not place[0].startswith(_OURS)]
    if len(places) < 2 or places[1] not in theirs:  # the first is the driver's own
        return
    place = [each for each in theirs if each[0] == theirs[0][0]][-1]
    if place not in _told:
        _told.add(place)
        logging.getLogger(__name__).warning("%s:%d: the arm threw %.200r, and is scored so", *place, error)
