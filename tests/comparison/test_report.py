import base64
import dataclasses
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import simhitch
from simhitch.comparison import Section, write_report
from simhitch.contract import Picture
from tests.comparison.menagerie import Market, Tank, flood, hold
from tests.comparison.plants import Pair, follow

HOSTILE = '"><script>document.title="owned"</script> $x^$'
DRAWING = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(1)"/>'


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("gpu", "quic", "background-networking", "component-update", "sync"):
        options.add_argument(f"--disable-{flag}")
    for flag in ("--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_in_a_browser_every_chart_shows_and_names_stay_text(browser, tmp_path):
    comparison = simhitch.compare(Market, {HOSTILE: "random", "other": "random"}, episodes=6)
    pictures = {HOSTILE: [Picture(HOSTILE, "image/svg+xml", DRAWING)]}
    comparison = dataclasses.replace(comparison, illustrate=lambda: pictures)
    curve = np.arange(5) * 1000, np.arange(5.0)
    section = Section(HOSTILE, HOSTILE, {"drawn": lambda axes: axes.set_xlabel(HOSTILE)})
    added = {"facts": {HOSTILE: HOSTILE}, "lines": [HOSTILE, "so"], "sections": [section]}
    write_report(comparison, tmp_path / "report.html", curve=curve, **added)
    browser.get((tmp_path / "report.html").as_uri())

    def each(selector, attribute):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e[arguments[1]])"
        return browser.execute_script(script, selector, attribute)

    assert browser.title == f"{Market.spec.name}: simhitch report"
    assert each("script, u, h3 b", "tagName") == []
    assert each("#returns td.name", "textContent") == [HOSTILE, "other"]
    assert each("#metrics td.name", "textContent") == ["<img src=x>"]
    assert each("#verdict p", "textContent") == [HOSTILE, "so"]
    assert HOSTILE in each("h2", "textContent") and "drawn" in each("img", "alt")
    assert each("dd", "textContent") == [HOSTILE]
    assert {"purse", "offers, how many", "desk", "price[1]", "</title>, least of 5 x 6"} <= set(
        each("figcaption b", "textContent")
    )
    assert min(each("img", "naturalWidth")) > 0
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []
    browser.set_window_size(500, 800)
    assert each("html", "scrollWidth") == each("html", "clientWidth")


def charts(path):
    """The texts in each chart, by its title."""
    found = re.findall(r'base64,([^"]+)" alt="([^"]+)"', path.read_text(encoding="utf-8"))
    return {
        title: {each.strip() for each in ElementTree.fromstring(base64.b64decode(data)).itertext()}
        for data, title in found
    }


def test_each_field_is_drawn_with_its_unit_bounds_and_set_point(tmp_path):
    comparison = simhitch.compare(Tank, hold, flood, episodes=5, out=tmp_path)
    drawn, page = charts(tmp_path / "report.html"), (tmp_path / "report.html").read_text("utf-8")
    assert "m" in drawn["level"] and "m3/s" in drawn["inflow"] and "reward" in drawn
    assert "The share of episodes that are still running" in drawn
    assert "0 to 2 m, set point 1" in page
    assert all(str(seed) in page for seed in comparison.seeds)  # of the failures


def test_episodes_are_drawn_in_real_time_with_set_points_and_limits_and_without_random(tmp_path):
    options = {"episodes": 5, "hold": 20, "spread": 1, "out": tmp_path}
    comparison = simhitch.compare(Pair, "random", follow, episode=[0, 1, 2], **options)
    drawn, order = charts(tmp_path / "report.html"), np.argsort(comparison["follow"].returns)
    worst = drawn[f"Episode {order[0]}, the worst for follow"]
    assert {"y[0] (m)", "u[1] (V)", "time (s)", "14", "set point", "ceiling: 5"} <= worst
    assert not {"r[0]", "60"} & worst  # 60 steps last 15 s
    assert f"Episode {order[2]}, the median for follow" in drawn
    assert all(any(title.startswith(f"Episode {n}") for title in drawn) for n in range(3))
    assert not any("random" in texts for texts in drawn.values())


def test_a_report_can_be_written_when_every_episode_is_lost(tmp_path):
    comparison = simhitch.compare(Tank, hold, flood, episodes=2)
    nothing = {"returns": np.full(2, np.nan), "traces": {"agent": {}}}
    lost = [dataclasses.replace(each, **nothing) for each in comparison.controllers]
    for results, count in ((lost, 4), ([lost[0], comparison["flood"]], 2)):
        write_report(dataclasses.replace(comparison, controllers=results), tmp_path / "r.html")
        assert f"Lost episodes: {count}." in (tmp_path / "r.html").read_text("utf-8")


def test_the_simulators_own_pictures_are_shown(tmp_path):
    simhitch.compare("flock", "rule", episodes=1, horizon=8, out=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The first episode" in page and 'alt="Paths"' in page
