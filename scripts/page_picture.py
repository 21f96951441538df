"""Redraws docs/page.png: the real page, showing the tests' sample run.

python -m scripts.page_picture
"""

import tempfile
from pathlib import Path

from tests.support.browsing import chromium, served_store
from tests.support.stored_runs import StoredRuns, one_of_each

PICTURE = Path(__file__).parents[1] / "docs" / "page.png"


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        served_store(Path(folder)) as (services, address, _),
        chromium() as browser,
    ):
        ids = one_of_each(StoredRuns(services, Path(folder, "bills")))
        tab = browser.new_page(viewport={"width": 1280, "height": 812}, device_scale_factor=1.25)
        tab.goto(address)
        tab.goto(f"{tab.url}runs/{ids['proven']}")
        tab.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
