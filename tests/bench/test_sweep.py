"""Sweeps: their points, their break-even, and what they refuse."""

import json
from xml.etree import ElementTree

import pytest
from support import assert_refused, cli

from irrevon_bench import api
from irrevon_bench.bench.sweep.axes import Axis, parse_axes, plans, tier_of
from irrevon_bench.bench.sweep.result import Lead, Point, Sweep, load_sweep
from irrevon_bench.prereg.plan.schema import Plan
from irrevon_bench.support.errors import InputError
from irrevon_bench.views.html.sweep import sweep_chart
from irrevon_bench.views.text.sweep import findings, sweep_text


def made_up(*leads):
    arms = dict.fromkeys(
        ("R", "C"),
        dict.fromkeys(
            ("failures", "duplicate", "orphan", "lost", "requests_per_intent", "time_to_settle_mean_ms")
        ),
    )
    points = [
        Point([10 * n], "", "", "kill", None if lead is None else Lead(lead, lead, lead), arms, 0, [])
        for n, lead in enumerate(leads)
    ]
    return Sweep(
        1, [Axis("x", "world.x", [p.values[0] for p in points])], "c2", [], 5, "R", "C", 0.01, points
    )


def test_break_even_is_where_the_lead_passes_each_edge_of_the_margin():
    sweep = made_up(-0.03, 0.01, 0.05)
    assert [(round(e.at, 9), e.better, e.above) for e in sweep.break_evens()] == [
        (5, False, False),
        (10, True, True),
    ]
    assert findings(sweep) == [
        "Break-even: below about x = 5, R trails by over 1 per 100 intents.",
        "Break-even: above about x = 10, R leads by over 1 per 100 intents.",
    ]


def test_a_tie_a_loss_and_a_gap_are_each_said():
    assert "stays within" in findings(made_up(0, 0.005))[0]
    assert "trails by over" in findings(made_up(-0.02, -0.5))[0]
    gap = made_up(0, None, 0.5)
    assert findings(gap) == ["Cannot tell at 1 points: a lead needs two complete seeds."]
    assert "N/A/N/A" in sweep_text(gap)
    assert "break-even" not in sweep_chart(gap)


@pytest.mark.ci
def test_replans_favour_r_and_drift_favours_the_composite(tmp_path):
    flags = (
        "--vary",
        "replan=0,30%",
        "--vary",
        "Identity_Drift=0,0.3",
        "--seeds",
        5,
        "--trials",
        8,
        "--jobs",
        1,
    )
    result = json.loads(cli("sweep", *flags, "--out", tmp_path, "--json").stdout)
    neither, replans, drift, _ = result["points"]
    assert (neither["lead"]["difference"], neither["arms"]["R"]["failures"]) == (0, 0)
    assert drift["lead"]["ci95_high"] < 0 < replans["lead"]["ci95_low"]
    assert (result["exploratory"], result["break_even"][0]["better"]) == (True, True)
    own = api.analyze(tmp_path / replans["folder"])
    assert (own["digest"], own["verdict"]) == (replans["digest"], replans["verdict"])
    assert own["metrics"]["duplicate"]["difference"] == pytest.approx(replans["lead"]["difference"])
    assert_refused(cli("sweep", "--vary", "attempts", "--out", tmp_path), "another sweep")
    picture = (tmp_path / "sweep.svg").read_text()
    assert picture == sweep_chart(load_sweep(tmp_path))
    assert "break-even" in "".join(ElementTree.fromstring(picture).itertext())


def test_a_range_is_varied_by_its_upper_end_and_a_c1_setting_shows_c1():
    axes = parse_axes(["key_window_ms=500, 100", "world.late_ms=1000,9000"], Plan())
    found = [(p.destinations.c1.key_window_ms, p.world.late_ms) for _, p in plans(Plan(), axes)]
    assert found == [(100, (1000, 1000)), (500, (1000, 1000)), (100, (1100, 9000)), (500, (1100, 9000))]
    assert tier_of(axes) == "c1"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ([], "once or twice"),
        (["replna"], "did you mean 'replan'"),
        (["replan=0.1"], "two values or more, as in replan=0,0.005"),
        (["lag=1,000,5,000"], "write 1,000 as 1000"),
        (["replan=0,nan"], "no number"),
        (["replan=0,5"], "less than or equal to 1"),
        (["replan=0,0.6", "identity-drift=0,0.6"], "more than 1"),
        (["attempts=1,2.5"], "whole number"),
        (["lag", "destinations.c2.lag_ms=1,2"], "twice"),
        (["lag=" + ",".join(map(str, range(401)))], "limit is 400"),
    ],
)
def test_bad_axes_are_refused_before_anything_runs(typed, message):
    with pytest.raises(InputError, match=message):
        list(plans(Plan(), parse_axes(typed, Plan())))
