import csv
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from builders import write_video
from pytest import approx
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import WebDriverWait
from test_clips import with_sound

from mgca.data.annotations import read_truth
from mgca.data.findings import Findings
from mgca.data.video_files import VideoIndex
from mgca.detect.answers import Answer, Detection
from mgca.detect.review.page import saved_name
from mgca.detect.videos import name_videos
from mgca.detect.writers import write

NASTY = '=1+1 </script><b> & "x" --> {{ é }}'
DETECTIONS = [
    Detection(2, 4.5, NASTY, 0.9),
    Detection(4, 6, NASTY, 0.6),
    Detection(7, 9, "run", 0.5),
    Detection(0, 1, "run", 0.2),
]
FINISH = "f" + Keys.ENTER  # a video that was not played through
FRAME_NUMBER = """
const pen = new OffscreenCanvas(8, 1).getContext("2d");
pen.drawImage(document.querySelector("video"), 0, 0, 8, 1);
const reds = pen.getImageData(0, 0, 8, 1).data.filter((_, at) => at % 4 == 0);
return reds.reduce((n, v) => 2 * n + (v > 127), 0);
"""


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic disable-sync window-size=1280,860 mute-audio"
    flags += " disable-background-networking disable-component-update" + " no-sandbox" * (os.geteuid() == 0)
    flags += " allow-file-access-from-files"  # for a test to read the picture on screen
    for flag in [*flags.split(), "host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Page:
    """The review page, as a person uses it."""

    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder
        behaviour = {"behavior": "allow", "downloadPath": str(folder)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)

    def video(self, name, detections=DETECTIONS):
        return Answer(write_video(self.folder / "videos" / name, np.arange(50) / 5), 10, detections)

    def open(self, *answers, top=0):
        named = {one.video.stem: one for one in answers}
        [file] = write(self.folder / "out" / "a.html", named, len(named) > 1, threshold=0.4, top=top)
        self.browser.get(file.as_uri())
        self.settle()

    def until(self, condition):
        WebDriverWait(self.browser, 30, 0.02).until(lambda _: condition())

    def settle(self):
        self.until(lambda: self.player("readyState") >= 2 and not self.player("seeking"))

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.one(selector).text

    def player(self, name):
        return self.browser.execute_script("return document.querySelector('video')[arguments[0]]", name)

    def keys(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def drag(self, element, seconds):
        """In a video of 10 seconds."""
        pixels = round(seconds * self.one("#axis").rect["width"] / 10)
        ActionChains(self.browser, 0).drag_and_drop_by_offset(element, pixels, 0).perform()

    def saved(self):
        """The file's instances by the video that each name finds, as a dataset reads them."""
        file, findings = self.folder / "annotations.csv", Findings()
        self.until(lambda: file.exists() and file.stat().st_size)
        truth, index = read_truth(file, findings), VideoIndex(self.folder / "videos")
        assert not findings.errors and not findings.warnings
        cells = [cell for row in csv.reader(file.read_text("utf-8-sig").splitlines()) for cell in row]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
        file.unlink()
        return {
            index.find(name).path.name: [(e.label, e.start, e.end) for e in truth.entries if e.video == name]
            for name in truth.videos
        }


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path)
    assert [one for one in browser.get_log("browser") if "ERR_FILE_NOT_FOUND" not in one["message"]] == []


@pytest.mark.parametrize(
    "files",
    [
        ["a.mp4", "a.mkv", "A.mp4", "v_a.mp4", " a.mp4", "deep/b .mp4"],
        ["day/1/a.mp4", "day/2/a.mp4", "day/2/b.mp4"],
        ["a.mp4", "day/a.mp4", "a.mp4.mkv", "a.b.mp4", "v_b.mp4", "day/B.mp4"],
    ],
)
def test_saved_names_find_their_files(files, tmp_path):
    paths = {name: tmp_path / "videos" / name for name in files}
    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    index = VideoIndex(tmp_path / "videos")
    saved = {saved_name(name, path).strip(): path for name, path in name_videos(paths.values()).items()}
    assert [index.find(name).path for name in saved] == list(paths.values())


def test_the_page_seeks_and_filters_offline(page):
    page.open(page.video("in #1/é 50%.mp4"))
    assert page.text("#tracks span") == NASTY
    assert [mark.text for mark in page.all(".mark")] == ["0.90", "0.60", "0.50"]
    page.all(".mark")[2].click()
    assert page.player("currentTime") == approx(7)
    page.all(".track")[1].click()  # in its middle
    assert page.player("currentTime") == approx(5, abs=0.1)
    page.one("#threshold").send_keys(Keys.HOME)
    assert len(page.all(".mark")) == 4
    page.one("#threshold").send_keys(Keys.END)
    assert (page.all(".mark"), page.text("#tracks")) == ([], "drag to add")


def test_a_review_by_keyboard(page):
    page.open(page.video("=a, b.mp4"))
    page.keys("f", "s")
    assert "Nothing was saved" in page.text("#message")
    page.keys("[[}", "xx", "a")
    page.until(
        lambda: page.player("paused") and page.player("currentTime") == approx(6)
    )  # the next one's end
    page.keys("a", "z", "r", "l", " R_UN", Keys.ENTER)
    assert page.text("#chosen b") == "run"
    page.keys("l", "-sit, down", Keys.ENTER, "p")
    page.until(lambda: page.player("paused") and page.player("currentTime") == approx(9))
    page.keys(Keys.LEFT, "o", Keys.LEFT * 2, "i", Keys.LEFT * 6, "n", "run", Keys.ENTER, Keys.RIGHT, "o")
    page.keys("1", FINISH, "s")
    assert page.saved() == {"=a, b.mp4": [(NASTY, 0, 1), (NASTY, 1.8, 4.6), ("-sit, down", 6, 8)]}


def test_a_review_by_mouse(page):
    page.open(page.video("a.mp4"))
    page.drag(page.one(".mark [data-edge=start]"), -1)
    page.drag(page.one(".mark [data-edge=end]"), -1.5)
    page.drag(page.one(".mark [data-edge=end]"), -3)  # past its start
    page.one("#undo").click()
    page.all(".mark")[1].click()
    page.one("#reject").click()
    page.one("#relabel").click()
    page.one("#choices button").click()
    page.one("#accept").click()
    page.drag(page.one(".spare .track"), 1.5)
    page.all("#choices button")[1].click()
    page.one("#finish").click()
    page.one("#anyway").click()
    page.one("#save").click()
    labels, *times = zip(*page.saved()["a.mp4"], strict=True)
    assert labels == (NASTY, "run", NASTY)
    assert np.array(times) == approx(np.array([[1, 5, 7], [3, 6.5, 9]]), abs=0.03)


def test_only_finished_videos_are_saved_and_work_survives(page):
    scores = {"sure": 0.95, "empty": 0.38, "begun": 0.6, "wrong": 0.45}
    answers = [page.video(f"{name}.mp4", [Detection(1, 2, "run", score)]) for name, score in scores.items()]
    page.open(*answers)
    assert [one.text for one in page.all("nav span")] == ["empty", "wrong", "begun", "sure"]
    page.keys(FINISH, "r", FINISH, "a", Keys.PAGE_DOWN, "a", FINISH, "s")
    expected = {"empty.mp4": [], "wrong.mp4": [], "sure.mp4": [("run", 1, 2)]}
    assert page.saved() == expected
    assert page.text("#saving") == "1 of 4 videos not finished, and left out of the file"

    page.browser.refresh()
    assert page.text("#name") == "begun"
    page.keys("z", "s")
    assert page.saved() == {"empty.mp4": [], "wrong.mp4": []}
    page.open(*answers, page.video("new.mp4"))
    page.all("nav button")[-1].click()
    page.keys(FINISH, "s")
    assert page.saved() == expected


def test_a_video_is_finished_without_confirmation_only_after_it_was_played_through(page):
    video = write_video(page.folder / "videos" / "a.mp4", np.arange(20) / 5)
    page.open(Answer(video, 4, [Detection(1, 2, "run", 0.5)]))
    page.one("#threshold").send_keys(Keys.END)
    page.keys("f", "f")
    assert page.text("#unseen").startswith("0:04 of it has not been played")
    assert "hides 1 detection" in page.text("#unseen")
    page.keys(Keys.ESCAPE)
    assert page.text("#progress") == "to watch and finish"
    page.one("#threshold").send_keys(Keys.HOME)
    page.all(".mark")[0].click()
    page.keys("xx", "r")
    page.until(lambda: page.player("ended"))
    page.keys("f", "s")
    assert page.saved() == {"a.mp4": []}


def test_the_page_says_when_it_cannot_store_or_lacks_detections(page):
    page.open(page.video("a.mp4", [Detection(n, n + 1, "run", 0.9) for n in range(6)]), top=1)
    assert "--top kept 2 detections" in page.text("#beyond")
    page.browser.execute_script("Storage.prototype.setItem = () => { throw new DOMException('full'); }")
    page.keys("a", "r", "r", "r", FINISH, "s")
    assert page.one("#storage-warning").is_displayed()
    assert page.saved() == {"a.mp4": [("run", 0, 1)]}


@pytest.mark.parametrize(
    ("name", "codec", "sound_at", "picture_at"),
    [("a.mp4", "aac", 0, 2), ("a.mp4", "aac", 3, 4), ("a.mkv", "flac", 5, 6), ("a.mkv", "flac", 5, 3)],
)
def test_the_page_uses_the_same_time_zero_as_mgca(name, codec, sound_at, picture_at, page):
    video, lead = with_sound(page.folder / name, codec, sound_at, picture_at), max(0, picture_at - sound_at)
    page.open(Answer(video, 20 + lead, [Detection(8.05, 9, "run", 0.9)]))
    page.until(lambda: page.player("currentTime") > 8)
    page.settle()
    assert page.browser.execute_script(FRAME_NUMBER) == approx(80 - 10 * lead, abs=1)


def test_a_video_that_does_not_play_is_explained(page):
    moved, old = page.video("moved.mp4"), write_video(page.folder / "it's.mkv", [0, 1], codec="mpeg4")
    page.open(moved, Answer(old, 2, []))
    elsewhere = moved.video.rename(page.folder / "elsewhere.mp4")
    page.browser.refresh()
    page.until(lambda: "is not at ../videos/moved.mp4" in page.text("#why"))
    page.one("#file").send_keys(str(elsewhere))
    page.until(lambda: page.player("currentTime") == approx(2))
    assert not page.one("#unplayable").is_displayed()
    page.keys(Keys.PAGE_DOWN)
    page.until(lambda: "cannot play ../it's.mkv, which is MPEG4 in MKV" in page.text("#why"))
    assert page.text("#conversion").startswith("""ffmpeg -i './it'"'"'s.mkv' """)


def test_a_container_that_no_browser_opens_plays_from_a_copy(page):
    page.open(page.video("camcorder.mts"))
    page.until(lambda: page.player("currentTime") == approx(2))
    assert page.browser.execute_script(FRAME_NUMBER) == approx(10, abs=1)


def test_a_crowded_track_has_no_more_marks_than_pixels(page):
    found = [Detection(n / 500, (n + 1) / 500, "run", 0.9) for n in range(5000)]
    page.open(page.video("a.mp4", found))
    assert page.text("#progress") == "5,000 to review"
    assert len(page.all(".mark")) == approx(page.one("#axis").rect["width"], abs=3)


def hour(path: Path):
    path.parent.mkdir()
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 1, {"preset": "ultrafast"}, width=32, height=32)
        frame = av.VideoFrame.from_ndarray(np.full((48, 32), 128, np.uint8), "yuv420p")
        for frame.pts in range(3600):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_an_hour_with_2000_detections(page):
    found = [Detection(1.8 * n, 1.8 * n + 1.5, f"class {n % 5}", 0.99 - n / 4000) for n in range(2000)]
    page.open(Answer(hour(page.folder / "videos" / "hour.mp4"), 3600, found))
    assert len(page.all(".mark")) < 30 and page.one(".chosen").rect["width"] > 20
    page.keys("a" * 20, "r", " ", "0")
    assert (len(page.all(".mark")), page.text("#progress")) == (2000, "1,979 to review")
    page.keys("+")
    assert len(page.all(".mark")) == approx(1000, abs=2)
    page.keys("p", " ")
    page.one("#overview").click()
    assert page.player("currentTime") == approx(1800, abs=5)

    page.browser.refresh()
    page.one("#threshold").send_keys(Keys.END)
    page.keys(FINISH, "s")
    assert page.saved() == {"hour.mp4": [(d.label, round(d.start, 3), round(d.end, 3)) for d in found[:20]]}
