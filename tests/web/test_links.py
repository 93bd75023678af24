"""Every route has a name, every link is made from one, and templates stay readable."""

import re
from pathlib import Path

from django.urls import URLResolver, get_resolver

from tests.estate import routes

ROOT = Path(__file__).parents[2]
TEMPLATES = sorted((ROOT / "templates").rglob("*.html"))
# The API and its client spell out the API's own paths, which are its contract.
SOURCES = [path for path in (ROOT / "reviewer").rglob("*.py") if not {"api", "client"} & set(path.parts[-3:])]


def unnamed(patterns):
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from [] if str(each.pattern) == "api/" else unnamed(each.url_patterns)
        elif not each.name:
            yield str(each.pattern)


def lines_matching(pattern, files):
    return [
        f"{file.relative_to(ROOT)}:{number}"
        for file in files
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if re.search(pattern, line)
    ]


def test_every_route_has_a_name():
    assert list(unnamed(get_resolver().url_patterns)) == []


def test_no_template_builds_a_link_by_hand():
    written_out, appended = r"[/\w]", r"\{\{[^}]*\}\}[/\w]"
    assert lines_matching(rf'(href|action|hx-get|hx-post)="({written_out}|{appended})', TEMPLATES) == []


def test_no_module_builds_a_link_by_hand():
    sections = "|".join({route.split("/")[1] for route in routes() if route.count("/") > 1} - {"api"})
    own = [file for file in SOURCES if "forges/services" not in file.as_posix()]  # Those ask for a forge's routes.
    assert lines_matching(rf'["}}]/({sections})/|get_absolute_url\(\)}}\w', own) == []


def test_every_name_that_a_template_links_to_is_a_route():
    names = {name for file in TEMPLATES for name in re.findall(r"\{% url ['\"](\w+)['\"]", file.read_text())}
    assert names - set(get_resolver().reverse_dict) == set()


def test_no_template_line_is_over_200_characters():
    assert lines_matching(r".{201}", TEMPLATES) == []
