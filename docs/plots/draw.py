"""Draws the manual's plots: `python docs/plots/draw.py FOLDER`, where the tutorial has been run."""

import base64
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from bs4 import BeautifulSoup

import simhitch

HERE = Path(__file__).parent
COLOURS = {"tuned PID with feed-forward": "#d55e00", "trained policy": "#0072b2"}


def copy_chart(report: Path, selector: str, place: int, name: str) -> None:
    image = BeautifulSoup(report.read_bytes(), "html.parser").select(selector)[place]
    (HERE / name).write_bytes(base64.b64decode(image["src"].partition(",")[2]))


def draw_median_episode(folder: Path) -> None:
    """The README's: the episode in which the policy's lead over the PID is the median one."""
    controllers = dict(zip(COLOURS, (str(folder / "tuned"), str(folder / "run")), strict=True))
    result = simhitch.compare(str(folder / "heater.py"), controllers, episodes=51)
    pid, policy = (result[name].returns for name in COLOURS)
    rows = result.episode(int((policy - pid).argsort()[25]))

    size = {"figsize": (9, 3.4), "height_ratios": (2, 1), "layout": "constrained"}
    figure, (above, below) = plt.subplots(2, sharex=True, **size)
    for name, colour in COLOURS.items():
        own = rows[rows["controller"] == name]
        above.plot(own["time"], own["hidden.water"], color=colour, label=name)
        below.step(own["time"], own["action.power"], color=colour, where="post")
    above.step(own["time"], own["observation.target"], "k--", lw=1, where="post", label="set point")
    above.set(ylabel="water (°C)", xlim=(0, own["time"].iloc[-2]))
    below.set(ylabel="power (kW)", xlabel="time (s); the flow changes every 150 s")
    for axes in (above, below):
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(HERE / "policy-and-pid.png", dpi=110)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    copy_chart(folder / "run" / "report.html", ".episode img", -1, "worst-episode.svg")
    copy_chart(folder / "swept" / "report.html", "img[alt^=Where]", 0, "sweep.svg")
    draw_median_episode(folder)
