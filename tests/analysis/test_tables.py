"""Every entry of the findings' tables raises what its examples say, and nothing on their harmless neighbours."""

from collections import Counter

import pytest

from reviewer.analysis.findings.checks import CHECKS
from reviewer.analysis.findings.knowledge import Rule, every_danger
from tests.analysis.examples import findings_of

ENTRIES = every_danger()


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.id)
def test_an_entry_raises_and_spares_its_examples(entry):
    assert entry.raises
    assert entry.spares
    for example in entry.raises:
        raised = {finding.id: finding for finding in findings_of(example, entry)}
        assert entry.id in raised, f"{entry.id}: {example}"
        assert raised[entry.id].severity == entry.severity
        assert '{"' not in raised[entry.id].message
    for example in entry.spares:
        assert entry.id not in [finding.id for finding in findings_of(example, entry)], f"{entry.id}: {example}"


def test_no_two_entries_share_an_id():
    assert [name for name, count in Counter(entry.id for entry in ENTRIES).items() if count > 1] == []


def test_a_rule_has_one_way_to_be_met():
    for rule in (entry for entry in ENTRIES if isinstance(entry, Rule)):
        ways = [rule.was, rule.becomes or rule.order, rule.loses, rule.falls, rule.changes, rule.cleared]
        ways += [rule.shortens, rule.check]
        assert sum(map(bool, ways)) == bool(rule.paths or rule.check), rule.id
        assert rule.check in CHECKS if rule.check else rule.says, rule.id
