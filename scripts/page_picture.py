"""Redraws docs/page.png from a real run of two scripted models.

python -m scripts.page_picture
"""

from shutil import copytree

from benchmarks.rig import rig
from orchestrator.demo.model_server import call, calls
from orchestrator.demo.scenario import SAMPLE, TASK
from tests.support.browsing import chromium, served_page
from tests.support.product import REPOSITORY
from tests.support.projects import make_repository
from tests.support.stored_runs import AFTER


def main() -> None:
    rounding = calls(call("edit_file", path="bills.py", old="// people", new="// people + 1"))
    fix = calls(call("write_file", path="bills.py", content=AFTER))
    said = "The remainder was dropped; the first shares now get a cent each."
    small = [rounding, *[calls(call("finish", summary="Shares are rounded up."))] * 3]
    large = [fix, calls(call("finish", summary=said))]
    with rig() as product, served_page(product.environment()) as address, chromium() as browser:
        project = make_repository(copytree(SAMPLE, product.folder / "bills"), {})
        product.script(
            {"small": small, "large": large}, prices=[0.2, 3], line_evidence={"budget_ms": 300_000}
        )
        _, progress = product.start(
            "run", TASK, "--accept", "pytest", "--cwd", project
        ).communicate()
        print(progress)
        tab = browser.new_page(viewport={"width": 1280, "height": 760}, device_scale_factor=1.25)
        tab.goto(address)
        tab.get_by_role("link", name="Fix split").click()
        tab.wait_for_load_state()
        tab.screenshot(path=REPOSITORY / "docs/page.png")


if __name__ == "__main__":
    main()
