package lib.plan

doing(action) := [resource | some resource in input.resource_changes; action in resource.change.actions]
