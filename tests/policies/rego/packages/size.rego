package size

import data.lib.plan

warn contains "Many updates" if count(plan.doing("update")) > data.limits.updates
