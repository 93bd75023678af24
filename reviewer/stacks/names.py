"""What a stack's name, and a pattern for names, may look like."""

from reviewer.accounts.patterns import checked_stack_patterns
from reviewer.refusals import Invalid
from reviewer.typed_text import STACK_NAME_RULE, is_stack_name


def check_name(name: str) -> None:
    if not is_stack_name(name):
        raise Invalid(STACK_NAME_RULE)


def check_pattern(pattern: str) -> None:
    checked_stack_patterns([pattern])
