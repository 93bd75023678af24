"""Times an upload until it is reviewable, and opening its page in Chromium, against tofui and at ten times the size.

Times are wall-clock seconds, so run it on an idle machine. Memory is read from Linux's /proc.
"""

import re
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.baseline import LARGE, TOFUI, USUAL, WORK, Cost, compare, plan, tofui
from benchmarks.large_plan import VARIANTS
from benchmarks.show import run
from tests.browser import chromium, new_page, sign_in
from tests.installation import Installation

RUNS = 3


class Server:
    """One web process on SQLite, whose peak memory is therefore that of an upload."""

    def __init__(self, site: Installation) -> None:
        self.site = site
        self.pid = site.serve("web").pid
        site.add_cast()

    def upload(self, path: Path) -> Cost:
        with path.open("rb") as file:
            start = time.perf_counter()
            fields = {"stack": uuid.uuid4().hex}
            reply = self.site.api().post("/plans", data=fields, files={"plan_json": file}, timeout=900)
            seconds = time.perf_counter() - start
        self.last_page = reply.raise_for_status().json()["url"]
        [process] = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
        return Cost(seconds, int(peak[1]) / 1024)


@contextmanager
def server() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        site = Installation(folder, env={"REVIEWER_WEB_PROCESSES": "1"})
        try:
            yield Server(site)
        finally:
            site.__exit__()


def open_page(name: str, url: str, site: str = "") -> float:
    """From the request until the page has loaded and been painted."""
    with chromium() as browser, new_page(browser) if site else browser.new_page() as page:
        if site:
            sign_in(page, site, "reviewer")
        else:
            page.route(re.compile("^https?:"), lambda route: route.abort())
        times = []
        for _ in range(RUNS):
            page.goto("about:blank")
            start = time.perf_counter()
            response = page.goto(url, timeout=600_000)
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            times.append(time.perf_counter() - start)
        size = len(response.body()) if site else Path(url.removeprefix("file://")).stat().st_size
        seconds, elements = statistics.median(times), page.evaluate("document.querySelectorAll('*').length")
    print(f"  {name:<22}{seconds:6.2f} s {size / 1000:8,.0f} kB {elements:9,} elements", flush=True)
    return seconds


def main() -> None:
    usual = plan(USUAL, "alike")
    print(f"Against {TOFUI}, {USUAL:,} changes")
    with server() as web:
        compare("upload", partial(web.upload, usual), partial(run, tofui(usual)), 7, "time 1.25x")
        ours = open_page("our page", web.last_page, web.site.url)
    theirs = open_page("tofui's page", (WORK / "report.html").as_uri())
    print(f"  ours opens {theirs / ours:.0f} times faster  (goal: 20)")
    print(f"{LARGE:,} changes against {USUAL:,}")
    for variant in VARIANTS:
        usual, large = plan(USUAL, variant), plan(LARGE, variant)
        with server() as for_usual, server() as for_large:
            compare(variant, partial(for_large.upload, large), partial(for_usual.upload, usual), RUNS, "12x")
            open_page("  its page (150 kB)", for_large.last_page, for_large.site.url)


if __name__ == "__main__":
    main()
