"""Reads the HTML that Django's test client returns, as a browser would."""

from html.parser import HTMLParser

from django.test import Client

PART = {"HX-Request": "true"}


class Html(HTMLParser):
    def __init__(self, response):
        super().__init__()
        assert response.status_code == 200, response.status_code
        self.response = response
        self.source = response.content.decode()
        self.elements, self._texts = [], []
        self.feed(self.source)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, **dict(attrs)})

    def handle_data(self, data):
        self._texts.append(data)

    def find(self, **attributes):
        return [each for each in self.elements if attributes.items() <= each.items()]

    @property
    def on_demand(self):
        """Addresses of what the page loads when asked."""
        return [each["hx-get"] for each in self.elements if "hx-get" in each and each["tag"] not in ("form", "div")]

    @property
    def more(self):
        return next((each["hx-get"] for each in self.elements if each.get("class") == "more"), None)


class Visitor:
    def __init__(self, principal, **options):
        self.client = Client(**options)
        self.client.force_login(principal.user)

    def open(self, path, **query):
        return Html(self.client.get(path, query or None))

    def load(self, path):
        return Html(self.client.get(path, headers=PART))

    def send(self, path, **form):
        return Html(self.client.post(path, form, follow=True))

    def batches(self, path):
        """The page, then all that its Show more button loads."""
        yield (page := self.open(path))
        while page.more:
            yield (page := self.load(page.more))
