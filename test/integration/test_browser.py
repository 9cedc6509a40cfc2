"""The viewer and the reports in a real browser. Each test leaves its screenshots in its working directory."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jointloop import api

from support.helpers import FORMAT1_DIRECTORY, JOINTLOOP_COMMAND, require_dependency, run_json, wait_until

PAGE_WIDTH_PX = 800
BROWSER_TIMEOUT_S = 120


@pytest.fixture(scope="module")
def browser():
    require_dependency("playwright")
    executable_path = shutil.which("chromium")
    require_dependency("chromium", present=bool(executable_path))
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = ["--enable-unsafe-swiftshader", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=executable_path, args=arguments)


@contextlib.contextmanager
def open_page(browser, url):
    """Yield the page at `url`, and then assert that it raised no error and requested no external resource."""
    script_errors = []
    external_urls = []

    def block_request(route):
        external_urls.append(route.request.url)
        route.abort()

    page = browser.new_page(viewport={"width": PAGE_WIDTH_PX, "height": 640})
    page.set_default_timeout(1000 * BROWSER_TIMEOUT_S)
    page.on("pageerror", script_errors.append)
    page.route(lambda requested_url: not requested_url.startswith(url), block_request)
    with contextlib.closing(page):
        page.goto(url)
        yield page
    assert script_errors == []
    assert external_urls == []


@contextlib.contextmanager
def run_viewer(policy):
    """Yield the URL of `jointloop play`, and then assert that SIGTERM ends it with status 0."""
    require_dependency("viser")
    port = 20000 + os.getpid() % 10000
    command = [*JOINTLOOP_COMMAND, "play", policy, "--port", str(port), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()
    assert process.returncode == 0


def get_dark_pixel_fraction(image_path, box=None):
    return (np.asarray(Image.open(image_path).convert("L").crop(box)) < 170).mean()


def read_time_s(page):
    return float(page.inner_text("#status").split()[0])


def read_speed_error(page):
    return float(re.search(r"speed error ([\d.]+)", page.inner_text("#status"))[1])


def is_paused(page):
    time_s = read_time_s(page)
    page.wait_for_timeout(700)
    return read_time_s(page) == time_s


def assert_plots_fit_page(page):
    assert page.locator("svg").count() >= 1
    assert page.evaluate("document.documentElement.scrollWidth") <= PAGE_WIDTH_PX


def test_viewer_draws_the_robot_and_responds_to_its_controls(browser):
    with run_viewer("go1-walk") as url, open_page(browser, url) as page:
        wait_until(lambda: read_time_s(page) > 4)
        page.get_by_role("checkbox").check()
        wait_until(lambda: is_paused(page), BROWSER_TIMEOUT_S)
        pause_time_s = read_time_s(page)

        page.screenshot(path="viewer.png")
        assert get_dark_pixel_fraction("viewer.png", (0, 200, 400, 450)) > 0.05
        assert page.locator(".uplot").count() == 2

        page.get_by_role("button", name="Push left").click()
        page.get_by_role("textbox").first.fill("0.5")  # while paused, a change of a slider simulates one step
        wait_until(lambda: read_speed_error(page) > 0.4, BROWSER_TIMEOUT_S)
        assert read_time_s(page) - pause_time_s < 0.3


def test_viewer_rejects_a_websocket_from_another_origin():
    from websockets.exceptions import InvalidStatus
    from websockets.sync.client import connect

    with run_viewer("cartpole") as url:
        assert url.startswith("http://127.0.0.1:")
        with pytest.raises(InvalidStatus, match="403"):
            connect(url.replace("http", "ws"), origin="http://elsewhere.invalid", proxy=None)


def test_run_report_draws_the_robot_and_escapes_its_name(browser):
    robot_name = "</script><b>arm</b>"
    api.train(api.make_setup("joint-reach", api.load_robot("fr3").changed(name=robot_name)), "run", steps=8192)

    with open_page(browser, Path("run/report.html").resolve().as_uri()) as page:
        assert_plots_fit_page(page)
        assert robot_name in page.inner_text("body")
        page.locator("canvas").screenshot(path="robot.png")
        assert get_dark_pixel_fraction("robot.png") > 0.001
        page.screenshot(path="run.png", full_page=True)


def test_comparison_report_shows_its_plots(browser):
    run_json("compare", FORMAT1_DIRECTORY, FORMAT1_DIRECTORY / "bag", "--out", "compare")

    with open_page(browser, Path("compare/report.html").resolve().as_uri()) as page:
        assert_plots_fit_page(page)
        page.screenshot(path="compare.png", full_page=True)
