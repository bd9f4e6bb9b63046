"""Marks for a user's text inside one of our sentences, so that it can be hidden before anybody sees it."""

import re

# A digest that stands for a value, with the value's name if none stands beside it.
STAND_IN = re.compile(r"<(?:[^<>:\s]{1,40}:)?[0-9a-f]{6}>")
QUOTED, VALUE = re.compile(r"“([^”]*)”"), re.compile(r"«([^»]*)»")


def quoted(text: str) -> str:
    """Mark what a program or a service said. Every value that we have met is removed from it."""
    return f"“{text.replace('”', chr(34))}”"


def marked(value: str) -> str:
    """Mark a value. It is replaced whole, unless it is known to be harmless."""
    return f"«{value.replace('»', '>')}»"
