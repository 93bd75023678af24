"""Loads templates without their indentation, which is for their readers and would only make large pages larger."""

import re

from django.template import Origin
from django.template.loaders import filesystem


class Loader(filesystem.Loader):
    def get_contents(self, origin: Origin) -> str:
        """Returns the template's own text, unindented. The values that are put into it keep their white space."""
        return re.sub(r"\n\s+", "\n", super().get_contents(origin))
