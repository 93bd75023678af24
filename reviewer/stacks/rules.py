"""Sets rules, and works out the policy that they add up to for one stack."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from django.db import transaction
from msgspec import Meta, Struct

from reviewer.accounts.models import Team
from reviewer.accounts.patterns import matchable_stack_patterns
from reviewer.accounts.principal import Principal
from reviewer.audit.events import record
from reviewer.patterns import matches
from reviewer.refusals import Invalid
from reviewer.stacks.models import Rule
from reviewer.stacks.rule_patterns import check_address_pattern, check_one_pattern
from reviewer.versions import Snapshot, require_version

Quorum = Annotated[int, Meta(ge=1, le=20)]
Texts = list[Annotated[str, Meta(pattern=r"^[^\x00-\x1f\ud800-\udfff]{1,500}\Z")]]

# These add up over all matching rules, so that a rule for one stack cannot drop the protection of `prod/*`.
CUMULATIVE = {"protected", "drift_ignore"}


class RuleSettings(Struct, forbid_unknown_fields=True):
    """What one rule says. An empty field says nothing."""

    approvals: Quorum | None = None
    destructive_approvals: Quorum | None = None
    large_above: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    teams: Texts = []
    author_may_approve: bool | None = None
    protected: Texts = []
    branches: Texts = []
    expiry_minutes: Annotated[int, Meta(ge=1, le=366 * 24 * 60)] | None = None
    apply_on_approval: bool | None = None
    pool: Annotated[str, Meta(pattern=r"^[a-z0-9_-]{0,50}\Z")] = ""
    drift_scope: Literal["", "all", "touched", "off"] = ""
    drift_ignore: Texts = []


class Policy(Struct, frozen=True):
    """The rules in force for a stack; the defaults hold where no rule says otherwise."""

    patterns: list[str] = []
    approvals: int = 1
    destructive_approvals: int = 1
    large_above: int | None = None
    teams: list[str] = []
    author_may_approve: bool = False
    protected: list[str] = []
    branches: list[str] = []
    expiry_minutes: int = 24 * 60
    apply_on_approval: bool = True
    pool: str = "default"
    drift_scope: Literal["all", "touched", "off"] = "all"
    drift_ignore: list[str] = []

    def allows_branch(self, branch: str) -> bool:
        return not self.branches or (bool(branch) and matches(branch, self.branches))


def all_rules() -> list[Rule]:
    return list(Rule.objects.prefetch_related("teams"))


def policy_for(stack_name: str, rules: Iterable[Rule] | None = None) -> Policy:
    """Combine the rules that match a stack; the most specific wins. Pass `all_rules()` to ask about many stacks."""
    matching = [rule for rule in (all_rules() if rules is None else rules) if matches(stack_name, [rule.pattern])]
    matching.sort(key=lambda rule: ("*" not in rule.pattern, len(rule.pattern.replace("*", "")), rule.pattern))
    fields: dict[str, Any] = {"patterns": [rule.pattern for rule in matching]}
    for rule in matching:
        for name, value in msgspec.structs.asdict(settings_of(rule)).items():
            if value not in (None, "", []):
                fields[name] = fields.get(name, []) + value if name in CUMULATIVE else value
    return Policy(**fields)


def settings_of(rule: Rule) -> RuleSettings:
    fields = {name: getattr(rule, name) for name in RuleSettings.__struct_fields__}
    fields["teams"] = [team.name for team in rule.teams.all()]
    return RuleSettings(**fields)


def rule_snapshot(rule: Rule | None) -> Snapshot:
    """Returns what a rule sets, or an empty snapshot where there is no rule."""
    return msgspec.structs.asdict(settings_of(rule)) if rule else {}


@transaction.atomic
def set_rule(pattern: str, settings: dict[str, Any], *, by: Principal, version: str | None = None) -> Rule:
    """Creates or replaces the rule for a pattern. `settings` holds fields of `RuleSettings`."""
    by.require_admin()
    matchable_stack_patterns([pattern])
    try:
        wanted = msgspec.structs.asdict(msgspec.convert(settings, RuleSettings))
    except msgspec.ValidationError as error:
        raise Invalid(f"The rule was not saved: {error}.") from error
    for each in wanted["protected"]:
        check_address_pattern(each)
    for each in (*wanted["branches"], *wanted["drift_ignore"]):
        check_one_pattern(each)
    teams = list(Team.objects.filter(name__in=wanted["teams"]))
    if unknown := set(wanted["teams"]) - {team.name for team in teams}:
        raise Invalid(f"The rule was not saved: there is no team named {', '.join(sorted(unknown))}.")
    rule, created = Rule.objects.select_for_update().get_or_create(pattern=pattern)
    require_version(version, rule_snapshot(None if created else rule))
    before = None if created else msgspec.to_builtins(settings_of(rule))
    for name in wanted.keys() - {"teams"}:
        setattr(rule, name, wanted[name])
    rule.save()
    rule.teams.set(teams)
    record("rule.set", f"Set the rule for {pattern}.", actor=by.actor, pattern=pattern, before=before, after=wanted)
    return rule


@transaction.atomic
def delete_rule(rule: Rule, *, by: Principal, version: str | None = None) -> None:
    by.require_admin()
    require_version(version, rule_snapshot(Rule.objects.select_for_update().filter(pk=rule.pk).first()))
    before = msgspec.to_builtins(settings_of(rule))
    rule.delete()
    record("rule.deleted", f"Deleted the rule for {rule.pattern}.", actor=by.actor, pattern=rule.pattern, before=before)
