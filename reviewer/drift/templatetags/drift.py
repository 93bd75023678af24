"""`{% drift_check stack %}`: the latest drift check of a stack that the viewer may see."""

from typing import Any

from django import template

from reviewer.drift.models import DriftCheck
from reviewer.plans.statuses import Status
from reviewer.stacks.models import Stack

register = template.Library()


@register.inclusion_tag("drift/check.html")
def drift_check(stack: Stack) -> dict[str, Any]:
    check = DriftCheck.objects.select_related("stack").filter(stack=stack).first()
    stop = None
    if stack.drift_status == "drifted" and (check is None or check.checked_at != stack.drift_checked_at):
        stop = stack.plans.filter(status=Status.DRIFTED).order_by("-pk").first()
    return {"stack": stack, "stop": stop, "check": check, "result": check and check.result}
