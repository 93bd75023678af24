package size

test_a_small_plan if count(warn) == 0 with input as {"resource_changes": []}
