"""A person at a browser, who reads, types and clicks."""

import json
from contextlib import suppress

from tests.deployed.processes import wait_until


class Reader:
    def __init__(self, tab, url):
        self.tab, self.url = tab, url

    def open(self, page="", **device):
        self.tab.open(self.url + page, **device)

    def text(self, selector="body"):
        """What is visible there, which is nothing while one page gives way to the next."""
        with suppress(AssertionError):
            found = f"document.querySelector({json.dumps(selector)})?.innerText"
            return " ".join(self.tab.evaluate(f"document.readyState === 'complete' && {found} || ''").split())
        return ""

    def sees(self, words, *processes):
        try:
            wait_until(lambda: words in self.text(), *processes)
        except AssertionError as error:
            raise AssertionError(f"{words!r} is not in: {self.text()}") from error

    def type(self, field, text):
        self._of(f"#{field}", ".select()")
        self.tab.call("Input.insertText", text=text)

    def value(self, field):
        return self._of(f"#{field}", ".value")

    def click(self, words, times=1):
        """Press the mouse on the link or the button that has these words, once the page shows it."""
        self.sees(words)
        x, y = self.tab.evaluate(
            f"""(() => {{
            const targets = [...document.querySelectorAll('a, button')];
            const target = targets.find(e => e.innerText === {json.dumps(words)});
            target.scrollIntoView();
            const box = target.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
            }})()"""
        )
        for count in range(1, times + 1):
            for event in ("mousePressed", "mouseReleased"):
                self.tab.call(
                    "Input.dispatchMouseEvent", type=event, x=x, y=y, button="left", clickCount=count
                )

    def reload(self):
        self.tab.evaluate("document.body.replaceChildren(); location.reload()")

    def _of(self, selector, member):
        return self.tab.evaluate(f"document.querySelector({json.dumps(selector)}){member}")
