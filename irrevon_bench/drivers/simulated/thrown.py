"""Tells the author of an arm where it threw. The event log holds only the exception's type."""

import logging
import os
from pathlib import Path
from traceback import walk_tb

_OURS = f"{Path(__file__).parents[2]}{os.sep}"
_told: set[tuple[str, int]] = set()


def tell_author(error: BaseException) -> None:
    """Log where an outside arm threw, once for each line in each process."""
    _driver, *places = ((frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__))
    if not places or (arm_file := places[0][0]).startswith(_OURS):
        return
    place = arm_file, dict(places)[arm_file]  # the innermost line in that file
    if place not in _told:
        _told.add(place)
        logging.getLogger(__name__).warning("%s:%d: the arm threw %.200r, and is scored so", *place, error)
