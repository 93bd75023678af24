"""Fills in a page's form and sends it as a browser would, with its hidden fields and its CSRF token."""

from html.parser import HTMLParser
from urllib.parse import urlencode, urlsplit


class FilledForm(HTMLParser):
    """The form on `page` that posts to `action`, as it stands when the page is opened."""

    def __init__(self, client, page, action, **typed):
        super().__init__()
        self.client, self.page, self.action = client, page, action
        self._forms, self._name = [], None
        self.response = client.get(page)
        assert self.response.status_code == 200, f"{page}: {self.response.status_code}"
        self.feed(self.response.text)
        self.fields = next(fields for actions, fields in self._forms if action in actions) | typed

    def send(self, **options):
        body, headers = urlencode(self.fields, doseq=True), {"Referer": f"http://testserver{self.page}"}
        return self.client.post(self.action, body, "application/x-www-form-urlencoded", headers=headers, **options)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form":
            actions = {attrs.get("action") or urlsplit(self.page).path} if attrs.get("method") == "post" else set()
            self._forms.append((actions, {}))
        elif tag == "button" and "formaction" in attrs and "form" not in attrs:
            self._forms[-1][0].add(attrs["formaction"])
        elif tag in ("select", "textarea"):
            self._name = (tag, attrs["name"])
        elif tag == "option" and "selected" in attrs:
            self._add(self._name[1], attrs.get("value", ""))
        elif tag == "input" and "name" in attrs and not {"disabled", "form"} & attrs.keys():
            unticked = attrs.get("type") in ("checkbox", "radio") and "checked" not in attrs
            if not unticked:
                self._add(attrs["name"], attrs.get("value", ""))

    def handle_data(self, data):
        if self._name and self._name[0] == "textarea":
            self._add(self._name[1], data.removeprefix("\n"))

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._name = None

    def _add(self, name, value):
        self._forms[-1][1].setdefault(name, []).append(value)
