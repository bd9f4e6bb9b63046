"""Small campaigns for the report and the dataset, and a page read back as text."""

from html.parser import HTMLParser
from unittest.mock import patch

from msgspec.structs import replace
from studies import call, succeeds

from irrevon_bench import api
from irrevon_bench.drivers.simulated.simulation import Simulation
from irrevon_bench.model.cells import S_CONF

HOSTILE = """</title><script>alert(1)</script><img src=x onerror="alert(2)"> *bold* [a](b) | {{ 7*7 }}"""
TRIO = ["B5", "B5+B3+B6", "R"]


def run(folder, **settings):
    small = {"seeds": 1, "trials": 3, "confirmatory_trials": 3, "arms": ["B0"], "cells": [S_CONF[0]]}
    api.run(api.load_plan(**small | settings), folder)
    return folder


def run_with_invalid(folder, attempts, **settings):
    """The first arm's first few attempts begin with an effect left over, which makes them INVALID."""
    play, left = Simulation.play, iter(range(attempts))
    first = api.load_plan(**settings).arms[0]

    def spoil(simulation, arm, *rest):
        began, *history = play(simulation, arm, *rest)
        spoilt = arm.name == first and began.trial == 0 and next(left, None) is not None
        return [replace(began, residue=int(spoilt)), *history]

    with patch.object(Simulation, "play", spoil):
        return run(folder, **settings)


def report(folder, *flags):
    to = folder.with_suffix(".html")
    succeeds(call("report", folder, "--out", to, "--force", *flags))
    return Page(to.read_text(encoding="utf-8"))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self._words = html, [], []
        self.feed(html)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._words.append(" " if tag in ("td", "th", "dt", "dd", "p", "small") else "")

    def handle_data(self, data):
        self._words.append("" if self.lasttag == "style" else data)

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]

    def part(self, name, tag="section"):
        start = self.html.index(f'<{tag} id="{name}"')
        return Page(self.html[start : self.html.index(f"</{tag}>", start)])
