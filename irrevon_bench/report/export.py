"""A campaign for other programs: counts as CSV, events as JSON Lines. Both are sorted by run."""

import csv
from collections.abc import Iterator
from typing import BinaryIO, TextIO

import msgspec

from irrevon_bench.campaign import blocks
from irrevon_bench.campaign.records import Finished
from irrevon_bench.campaign.state import Campaign
from irrevon_bench.oracle.tally import Tally
from irrevon_bench.prereg.counts import COLUMNS, COUNTS, Row


def row_of(result: Finished) -> Row:
    """An INVALID attempt has no counts. Its row holds zeros, which every reader must ignore."""
    tally = result.tally or Tally()
    counts = {name: getattr(tally, name) for name in COUNTS}
    return Row(*result.run, **counts, valid=result.invalid is None)


def write_counts(campaign: Campaign, out: TextIO) -> None:
    rows = [(_place(result), row_of(result)) for _, result in campaign.results()]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*COLUMNS, "status"])
    for _, row in sorted(rows, key=lambda item: item[0]):
        writer.writerow([*(getattr(row, name) for name in COLUMNS), "VALID" if row.valid else "INVALID"])


def write_events(campaign: Campaign, out: BinaryIO) -> None:
    encoder = msgspec.json.Encoder()
    index = [
        (_place(result), number, msgspec.structs.replace(result, tally=None))
        for number, result in campaign.results()
    ]
    for _, number, result in sorted(index, key=lambda item: item[0]):
        if (text := campaign.block(number, result)) is not None:
            out.write(encoder.encode_lines(_event_objects(result, text)))


def _event_objects(result: Finished, text: bytes) -> Iterator[dict[str, object]]:
    arm, cell, seed = result.run
    validity = "INVALID" if result.invalid else "VALID"
    for trial, history in enumerate(blocks.histories(text)):
        where = {
            "arm": arm,
            "cell": cell,
            "seed": seed,
            "attempt": result.attempt,
            "run": validity,
            "trial": trial,
        }
        for event in history:
            yield {**where, "event": event.__struct_config__.tag, **msgspec.structs.asdict(event)}


def _place(result: Finished) -> tuple[object, ...]:
    return *result.run, result.attempt
