package terraform.aws

import data.lib.plan

deny contains sprintf("%s must be kept", [resource.address]) if {
	some resource in plan.doing("delete")
	resource.type in data.limits.kept
}
