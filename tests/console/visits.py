"""Visiting a console over HTTP, as a program does."""

import re
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from alphatune.console.serving import Console
from tests.report.reading import Page


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def page(self):
        return Page(re.sub(r"(?s)<script>.*?</script>", "", self.body.decode()))

    @property
    def text(self):
        return self.page.text

    @property
    def shown(self):
        """The digest that a confirmation would send back."""
        return re.search(r'name="shown" value="(\w+)"', self.body.decode())[1]


class Visitor:
    def __init__(self, url):
        self.url, parts = url, urlsplit(url)
        self.port, self.secret = parts.port, parts.path.strip("/")

    def get(self, path="", headers=None):
        return self.request("GET", f"/{self.secret}/{path}", headers)

    def post(self, path, headers=None, **fields):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return self.request("POST", f"/{self.secret}/{path}", form | (headers or {}), urlencode(fields))

    def confirm(self, query):
        return self.post(f"confirm?{query}", shown=self.get(f"confirm?{query}").shown)

    def request(self, method, path, headers=None, body=None):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, dict(response.headers), response.read())


@contextmanager
def visiting(out, **options):
    with Console(out) as console:
        yield Visitor(console.start(**options))
