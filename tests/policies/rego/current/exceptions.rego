package main

deny_creation contains sprintf("%s is new", [resource.address]) if {
	some resource in changed
	resource.change.actions == ["create"]
}

exception contains ["creation"] if count(changed) > 20

exception contains [""] if input.errored

exception contains ["drift"] if count(input.resource_drift) < 2
