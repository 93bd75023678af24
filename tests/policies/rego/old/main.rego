package main

weights = {"delete": 10, "create": 2, "update": 1}

score = sum([weights[action] | action := input.resource_changes[_].change.actions[_]])

deny[msg] {
	score > 30
	msg := sprintf("The blast radius is %v", [score])
}

violation[{"msg": msg}] {
	resource := input.resource_changes[_]
	re_match("^aws_iam_", resource.type)
	resource.change.actions[_] != "no-op"
	msg := sprintf("%v needs the security team", [resource.address])
}

warn[msg] {
	resource := input.resource_changes[_]
	resource.change.actions == ["create"]
	not resource.change.after.tags.Owner
	msg := sprintf("%v has no owner", [resource.address])
}
