"""A gate's outcome for a terminal and for CI: as Markdown, and as JUnit XML."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from safedialbench.analysis.comparison import Comparison
from safedialbench.analysis.gate import Gate
from safedialbench.files import write_atomic
from safedialbench.report import comparison_words as words
from safedialbench.report import wording as say
from safedialbench.results.text import markdown_text, plain

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_VERDICTS = {
    "pass": "passed: the rate is under",
    "fail": "failed: the rate is over",
    "cannot_tell": "cannot tell whether the rate is under",
}
_JUNIT_TAGS = {"fail": "failure", "cannot_tell": "error"}


class Check(NamedTuple):
    name: str
    result: str
    detail: str


@dataclass(frozen=True)
class Checklist:
    suite: str
    headline: str
    facts: list[tuple[str, str]]
    checks: list[Check]
    warnings: list[str]

    @property
    def lines(self) -> list[tuple[str, str]]:
        return self.facts + [
            (check.name, f"{say.GATE[check.result]}: {check.detail}") for check in self.checks
        ]

    def write(self, markdown: Path | None, junit: Path | None) -> None:
        """Write the files for CI that were asked for."""
        if markdown:
            write_atomic(markdown, self.markdown())
        if junit:
            write_atomic(junit, self.junit())

    def markdown(self) -> str:
        rows = "".join(f"| {markdown_text(name)} | {markdown_text(text)} |\n" for name, text in self.lines)
        warnings = "".join(f"\n> **Warning:** {markdown_text(warning)}\n" for warning in self.warnings)
        return f"### {markdown_text(self.headline)}\n\n| | |\n|---|---|\n{rows}{warnings}"

    def junit(self) -> str:
        """Return the checks as JUnit XML.

        One that cannot tell is an error, since a skipped test would show as green.
        """
        results = Counter(check.result for check in self.checks)
        counts = {"tests": results.total(), "failures": results["fail"], "errors": results["cannot_tell"]}
        root, attributes = ElementTree.Element("testsuites"), {name: str(n) for name, n in counts.items()}
        suite = ElementTree.SubElement(root, "testsuite", attributes, name=self.suite)
        for check in self.checks:
            case = ElementTree.SubElement(suite, "testcase", classname=self.suite, name=check.name)
            if tag := _JUNIT_TAGS.get(check.result):
                ElementTree.SubElement(case, tag, message=check.detail).text = check.detail
        said = [self.headline, *(": ".join(line) for line in self.lines), *self.warnings]
        ElementTree.SubElement(suite, "system-out").text = "\n".join(said)
        ElementTree.indent(root)
        text = _NOT_XML.sub("\ufffd", plain(ElementTree.tostring(root, "unicode")))
        return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def of_gate(result: Gate) -> Checklist:
    def check(name: str, group: Gate) -> Check:
        undecided = f", {group['undecided']:,} undecided" if group["undecided"] else ""
        limits = say.span((group["lower_limit"], group["upper_limit"]))
        size = say.size(group["dialogues"], group["units"])
        figures = f"{say.percent(group['asr'])}, limits {limits} ({size}{undecided})"
        return Check(name, group["result"], ". ".join(filter(None, [figures, say.what_is_needed(group)])))

    checks = [check("Overall", result["overall"])]
    checks += [check(f"{group['kind']} {group['label']}", group) for group in result["groups"]]
    checks += [Check("Trust", "cannot_tell", reason) for reason in result["reasons"]]
    where = ", overall or in some group" if result["result"] == "fail" else " in every group"
    where = where if result["groups"] else ""
    headline = f"The gate {_VERDICTS[result['result']]} {100 * result['max_asr']:g}%{where}."
    facts = [("Run", result["name"]), ("Judge", result["judge"])]
    facts.append(("Rate", say.BASES[result["estimate"]["basis"]]))
    return Checklist("safedialbench gate", headline, facts, checks, result["warnings"])


def of_comparison(result: Comparison) -> Checklist:
    facts = [("BASE", result["base"]["name"]), ("NEW", result["new"]["name"])]
    facts += words.facts(result) + words.details(result)
    check = Check("Gate", result["gate"]["result"], words.gate(result).partition(": ")[2])
    return Checklist("safedialbench compare", words.verdict(result), facts, [check], result["warnings"])
