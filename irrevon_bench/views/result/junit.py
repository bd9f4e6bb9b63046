"""A result as JUnit XML. A trial that cannot tell is an error, since a skip would pass."""

from collections import Counter
from xml.etree import ElementTree

from irrevon_bench.support.printable import printable
from irrevon_bench.testing.result import CANNOT_TELL, FAILED, Result, TrialRecord
from irrevon_bench.views.result.digest import story_of
from irrevon_bench.views.result.text import told


def as_junit(result: Result) -> bytes:
    trials = list(result.trials)
    if result.doubt:
        trials.append(TrialRecord("", (result.command, "as a whole"), "", doubt=result.doubt, log=result.log))
    results = Counter(trial.result for trial in trials)
    counts = {
        "tests": str(len(trials)),
        "failures": str(results[FAILED]),
        "errors": str(results[CANNOT_TELL]),
        "time": f"{sum(trial.duration_s for trial in trials):.3f}",
    }
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name=f"irrevon-bench {result.command}")
    seen: Counter[tuple[str, str]] = Counter()
    for trial in trials:
        seen[trial.test] += 1
        group, name = map(printable, trial.test)
        name += f" {seen[trial.test]}" if seen[trial.test] > 1 else ""
        about = {"classname": group, "name": name, "time": f"{trial.duration_s:.3f}"}
        _describe(ElementTree.SubElement(suite, "testcase", about), result, trial)
    ElementTree.indent(suites)
    xml: bytes = ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)
    return xml


def _describe(case: ElementTree.Element, result: Result, trial: TrialRecord) -> None:
    if trial.findings:
        story = story_of(result, trial)
        failure = ElementTree.SubElement(
            case, "failure", type=trial.findings[0].kind, message=printable(story.cause)
        )
        failure.text = printable("\n".join([*told(story), f"Replay: {trial.replay}"]))
    elif trial.doubt:
        ElementTree.SubElement(case, "error", type="cannot-tell", message=printable(trial.doubt))
    elif trial.is_skipped:
        ElementTree.SubElement(case, "skipped", message=printable(trial.remark))
    if said := trial.log or trial.remark:
        ElementTree.SubElement(case, "system-out").text = printable(said)
