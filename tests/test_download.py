"""Tests `mgca download` against a local HTTP server."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from stand_ins import database_of, lay_out

from mgca.cli.main import main
from mgca.config.shipped import SHIPPED_PARAMS
from mgca.data.benchmarks import BENCHMARKS
from mgca.data.download.transfer import CHUNK_SIZE, unpack
from mgca.errors import InputError

ANNOTATIONS = b'{"database": {"a": {"annotations": []}}}'
FEATURES = np.random.default_rng(0).bytes(600_000)
MEMBERS = {
    "thumos/annotations/thumos14.json": ANNOTATIONS,
    "thumos/i3d_features/a.npy": FEATURES,
    "thumos/other/x": b"",
}
SPLITS = {f"split{r}/category_idx_{n}_test.txt": f"{r} {n}\n".encode() for r in (75, 50) for n in range(10)}
WHOLE = {"annotations/thumos14.json": ANNOTATIONS, "i3d_features/a.npy": FEATURES, **SPLITS}


def make_archive(members):
    """Bytes make a file, and text a link to that path."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


ARCHIVE = make_archive(MEMBERS)
PARTIAL = "data/.thumos14.download/thumos.tar.gz.part"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers.get("Range", "bytes=0-")
        first = int(wanted[len("bytes=") : -1]) if server.honours_range else 0
        server.log.append((self.path, first))
        if self.path in server.moved:
            self.send_response(302)
            self.send_header("Location", server.moved[self.path])
            self.send_header("Content-Type", "text/html")
            return self.end_headers()
        content = server.files[self.path]
        if first >= len(content):
            return self.send_error(416)
        first = max(0, first + server.range_shift) if first else 0
        body = content[first:][: server.longest_range]
        if "Range" not in self.headers:
            body = content
        self.send_response(200 if body == content else 206)
        if body != content:
            total = len(content) if server.states_total else "*"
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{total}")
        if server.states_length:
            self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Type", "text/html" if body.startswith(b"<html") else "text/plain")
        self.end_headers()
        with suppress(ConnectionError):  # the client wanted the headers alone
            self.wfile.write(body[: server.hangs_up_after][: max(0, server.stalls_at - first)])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("mgca.data.download.transfer.RETRY_PAUSES", (0, 0, 0))
    sums = hashlib.md5(ARCHIVE).hexdigest(), hashlib.sha256(b"".join(SPLITS.values())).hexdigest()
    for name, benchmark in BENCHMARKS.items():
        monkeypatch.setitem(BENCHMARKS, name, replace(benchmark, archive_md5=sums[0], splits_sha256=sums[1]))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {"/thumos.tar.gz": ARCHIVE} | {
            f"/thumos14/{name}": text for name, text in SPLITS.items()
        }
        server.log, server.honours_range, server.hangs_up_after = [], True, None
        server.longest_range, server.states_total, server.range_shift = None, True, 0
        server.stalls_at, server.states_length = len(ARCHIVE), True
        server.moved = {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def download(server, *options, benchmark="thumos14"):
    main(["download", benchmark, "--mirror", f"http://127.0.0.1:{server.server_port}", *options])


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_a_download_says_first_what_it_cannot_get_and_is_not_repeated(server, tmp_path, capsys):
    download(server)
    assert capsys.readouterr().out.startswith("CLIP's image features cannot be downloaded")
    assert files_in(tmp_path / "data") == {f"thumos14/{name}": content for name, content in WHOLE.items()}
    server.log.clear()
    download(server)
    assert server.log == []


@pytest.mark.parametrize("honours_range", [True, False])
def test_an_interrupted_download_carries_on(honours_range, server, tmp_path):
    server.stalls_at = 250_000
    with pytest.raises(SystemExit, match="Run the command again to carry on"):
        download(server)
    assert not (tmp_path / "data/thumos14/i3d_features").exists()
    server.stalls_at, server.honours_range = len(ARCHIVE), honours_range
    download(server)
    assert (server.log[-1][1] > 200_000) == honours_range
    assert files_in(tmp_path / "data/thumos14") == WHOLE


@pytest.mark.parametrize(
    "behaviour",
    [
        {"hangs_up_after": 20_000},
        {"hangs_up_after": 20_000, "states_length": False},
        {"hangs_up_after": 70_000, "longest_range": 30_000},
        {"hangs_up_after": 70_000, "longest_range": 30_000, "states_total": False},
    ],
    ids=["hangs up", "hangs up unseen", "short ranges", "no total"],
)
def test_a_download_goes_on_while_it_advances(behaviour, server, tmp_path):
    vars(server).update(behaviour)
    download(server)
    assert len(server.log) > len(SPLITS) + 12
    assert files_in(tmp_path / "data/thumos14") == WHOLE


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"hangs_up_after": 70_000, "honours_range": False}, "Connection broken"),
        ({"hangs_up_after": 70_000, "range_shift": 1000}, "Content-Range: bytes 66536"),
        ({"hangs_up_after": 70_000, "range_shift": -1000}, "Content-Range: bytes 64536"),
    ],
    ids=["starts over", "leaves a gap", "overlaps"],
)
def test_a_download_that_makes_no_progress_stops(behaviour, message, server, tmp_path):
    vars(server).update(behaviour)
    with pytest.raises(SystemExit, match=message):
        download(server)
    assert (tmp_path / PARTIAL).read_bytes() == ARCHIVE[: 4 * CHUNK_SIZE]


def test_a_redirect_is_followed(server, tmp_path):
    server.moved["/thumos.tar.gz"], server.files["/moved"] = "/moved", server.files.pop("/thumos.tar.gz")
    server.hangs_up_after = 250_000
    download(server)
    assert files_in(tmp_path / "data/thumos14") == WHOLE


def test_a_short_error_reply_does_not_replace_what_has_arrived(server, tmp_path):
    server.stalls_at = 250_000
    with pytest.raises(SystemExit):
        download(server)
    arrived = (tmp_path / PARTIAL).read_bytes()
    server.files["/thumos.tar.gz"] = b"Too many requests"
    with pytest.raises(SystemExit, match="shorter than what has arrived"):
        download(server)
    server.files["/thumos.tar.gz"], server.stalls_at = ARCHIVE, len(ARCHIVE)
    download(server)
    assert server.log[-1] == ("/thumos.tar.gz", len(arrived))
    assert files_in(tmp_path / "data/thumos14") == WHOLE


def test_a_quota_page_midway_keeps_the_partial_file(server, tmp_path):
    server.stalls_at = 250_000
    with pytest.raises(SystemExit):
        download(server)
    server.files["/thumos.tar.gz"], server.honours_range = b"<html>Quota exceeded", False
    with pytest.raises(SystemExit, match="a web page in place of the file"):
        download(server)
    server.files["/thumos.tar.gz"], server.honours_range, server.stalls_at = ARCHIVE, True, len(ARCHIVE)
    download(server)
    assert server.log[-1][1] > 200_000
    assert files_in(tmp_path / "data/thumos14") == WHOLE


def test_a_clone_s_class_descriptions_are_left_alone(server, tmp_path, capsys):
    (tmp_path / "data/thumos14").mkdir(parents=True)
    (tmp_path / "data/thumos14/descriptions.csv").write_bytes(b"ours")
    download(server)
    assert capsys.readouterr().out.startswith("CLIP's image features cannot be downloaded")
    assert files_in(tmp_path / "data/thumos14") == WHOLE | {"descriptions.csv": b"ours"}


@pytest.mark.parametrize(
    ("path", "content", "message", "absent"),
    [
        ("/thumos.tar.gz", ARCHIVE[:999] + bytes(9) + ARCHIVE[1008:], "wrong checksum", "i3d_features"),
        ("/thumos.tar.gz", b"<html>Quota exceeded", "a web page in place of the file", "i3d_features"),
        ("/thumos14/split50/category_idx_9_test.txt", b"other", "differ from the published ones", "split75"),
    ],
    ids=["archive", "page", "splits"],
)
def test_a_wrong_file_is_never_kept(path, content, message, absent, server, tmp_path):
    right, server.files[path] = server.files[path], content
    with pytest.raises(SystemExit, match=message):
        download(server)
    assert not (tmp_path / "data/thumos14" / absent).exists()
    server.files[path] = right
    download(server)
    assert files_in(tmp_path / "data/thumos14") == WHOLE


def test_the_user_s_files_are_linked_and_unchanged(server, tmp_path):
    owned = {
        "thumos/annotations/thumos14.json": ANNOTATIONS,
        "thumos/i3d_features/a.npy": FEATURES,
        "videos/val/a.mp4": b"v",
    }
    write(tmp_path / "mine", owned)
    download(server, "--from", "mine")
    assert files_in(tmp_path / "data/thumos14") == WHOLE | {"videos/val/a.mp4": b"v"}
    assert (tmp_path / "data/thumos14/i3d_features/a.npy").is_symlink()
    assert files_in(tmp_path / "mine") == owned
    assert all("split" in path for path, _ in server.log)


def test_several_folders_and_the_authors_layout_are_merged_and_empty_ones_filled(server, tmp_path):
    owned = {f"theirs/{name.replace('/', '/THUMOS14/')}": text for name, text in SPLITS.items()}
    write(tmp_path, owned | {"one/videos/a.mp4": b"a", "two/videos/b.mp4": b"b"})
    (tmp_path / "data/thumos14/annotations").mkdir(parents=True)
    download(server, "--from", "theirs", "one", "two/videos")
    assert files_in(tmp_path / "data/thumos14") == WHOLE | {"videos/a.mp4": b"a", "videos/b.mp4": b"b"}
    assert server.log == [("/thumos.tar.gz", 0)]


def test_the_user_s_archive_is_checked_and_left_alone(server, tmp_path):
    (tmp_path / "mine.tgz").write_bytes(b"damaged")
    with pytest.raises(SystemExit, match=r"mine\.tgz has the wrong MD5 checksum"):
        download(server, "--from", "mine.tgz")
    assert (tmp_path / "mine.tgz").read_bytes() == b"damaged"
    (tmp_path / "mine.tgz").write_bytes(ARCHIVE)
    download(server, "--from", "mine.tgz")
    assert files_in(tmp_path / "data/thumos14") == WHOLE
    assert (tmp_path / "mine.tgz").exists()


OPENTAD = {
    "thumos14": ("thumos-14", "thumos_14_anno.json", "i3d_actionformer_stride4_thumos", "video", "THUMOS14"),
    "activitynet": (
        "activitynet-1.3",
        "activity_net.v1-3.min.json",
        "anet_tsp_npy_unresize",
        "Anet_videos_15fps_short256",
        "ActivityNet",
    ),
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.fixture
def repository(tmp_path):
    """Build the authors' repository, with both benchmarks laid out as OpenTAD prescribes."""
    for name, (top, annotations, features, videos, splits) in OPENTAD.items():
        files = {
            f"annotations/{annotations}": ANNOTATIONS,
            "annotations/category_idx.txt": b"",
            f"features/{features}/a.npy": name.encode(),
            f"features/{features}/missing_files.txt": b"",
            "features/another_encoder/a.npy": b"other",
            f"raw_data/{videos}/a.mp4": name.encode(),
            f"raw_data/{videos}/missing_files.txt": b"",
            "clip_img_feat/a.npy": b"clip",
        }
        write(tmp_path / "MGCA-Net/data" / top, files)
        split_files = {
            part.replace("/", f"/{splits}/"): text.replace(b"\n", b"\r\n") for part, text in SPLITS.items()
        }
        write(
            tmp_path / "MGCA-Net/data/ov_data/zs_data",
            split_files | {f"split75/{splits}/split_0.json": b"{}"},
        )
    return tmp_path / "MGCA-Net"


def expected_files(name):
    return SPLITS | {
        BENCHMARKS[name].annotations: ANNOTATIONS,
        f"{BENCHMARKS[name].features}/a.npy": name.encode(),
        "videos/a.mp4": name.encode(),
        "clip_features/a.npy": b"clip",
    }


@pytest.mark.parametrize("name", OPENTAD)
@pytest.mark.parametrize(
    "paths",
    [
        ".",
        "data",
        "data/{0}",
        "data/{0}/annotations data/{0}/features data/{0}/raw_data data/{0}/clip_img_feat data/ov_data",
        "data/{0}/annotations/{1} data/{0}/features/{2} data/{0}/raw_data/{3} data/{0}/clip_img_feat "
        "data/ov_data/zs_data/split75 data/ov_data/zs_data/split50/{4}",
    ],
    ids=["repository", "data", "dataset", "folders", "parts"],
)
def test_opentad_s_layout_is_taken_as_it_is(name, paths, repository, server, tmp_path):
    before = files_in(repository)
    paths = [f"MGCA-Net/{path}" for path in paths.format(*OPENTAD[name]).split()]
    download(server, "--from", *paths, benchmark=name)
    assert server.log == []
    assert files_in(tmp_path / "data" / name) == expected_files(name)
    assert files_in(repository) == before


def test_a_folder_that_holds_opentad_s_annotations_already_is_completed(server, tmp_path):
    write(
        tmp_path / "data/thumos14",
        {"annotations/thumos_14_anno.json": ANNOTATIONS, "i3d_features/a.npy": b""},
    )
    download(server)
    assert (tmp_path / "data/thumos14/annotations/thumos14.json").read_bytes() == ANNOTATIONS
    assert all("split" in path for path, _ in server.log)


@pytest.mark.parametrize(
    ("gone", "part"), [("features", "i3d_features/a.npy"), ("annotations", "annotations/thumos14.json")]
)
def test_the_archive_gives_only_what_is_lacking(gone, part, repository, server, tmp_path):
    shutil.rmtree(repository / "data/thumos-14" / gone)
    download(server, "--from", "MGCA-Net")
    assert server.log == [("/thumos.tar.gz", 0)]
    assert files_in(tmp_path / "data/thumos14") == expected_files("thumos14") | {part: WHOLE[part]}


def test_the_videos_that_opentad_does_not_score_are_left_out(repository, server, tmp_path):
    files = {"activity_net.v1-3.min.json": b'{"database": {"a": {}, "-b": {}}}', "blocked.json": b'["-b"]'}
    write(repository / "data/activitynet-1.3/annotations", files)
    download(server, "--from", "MGCA-Net", benchmark="activitynet")
    written = tmp_path / "data/activitynet/annotations/anet1.3_tsp_filtered.json"
    assert json.loads(written.read_text()) == {"database": {"a": {}}}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"mine/annotations/thumos_14_anno.json": b'{"database": '}, r"thumos_14_anno\.json"),
        ({"mine/features/i3d_actionformer_stride4_thumos.zip": b""}, "unzipped features"),
        (
            {"mine/annotations/activity_net.v1-3.min.json": b"", "mine/raw_data/a.mp4": b""},
            "holds activitynet",
        ),
        ({"mine/features/another_encoder/a.npy": b""}, "Correct --from"),
        ({"mine/thumos.tar.gz": b"damaged"}, "MD5"),
        ({"mine/split75/category_idx_3_test.txt": b"other"}, "mine/split75 away"),
        ({"mine/videos/a.mp4": b"", "data/thumos14/i3d_features/.keep": b""}, "in the way"),
    ],
)
def test_a_fault_in_the_user_s_files_is_found_before_the_archive_is_fetched(files, message, server, tmp_path):
    write(tmp_path, files)
    with pytest.raises(SystemExit, match=message):
        download(server, "--from", "mine")
    assert all("split" in path for path, _ in server.log)
    assert all((tmp_path / name).read_bytes() == content for name, content in files.items())


def test_check_reads_real_annotations_in_opentad_s_layout_with_the_shipped_params(
    real_data, server, tmp_path, monkeypatch, capsys
):
    source, theirs = real_data / "thumos14", tmp_path / "thumos-14"
    splits = {part: (source / part).read_bytes() for part in SPLITS}
    checksum = hashlib.sha256(b"".join(splits.values())).hexdigest()
    monkeypatch.setitem(BENCHMARKS, "thumos14", replace(BENCHMARKS["thumos14"], splits_sha256=checksum))
    server.files = {f"/thumos14/{part}": text for part, text in splits.items()}
    database = database_of(real_data, "thumos14")
    for video in database.values():
        video["subset"] = {"Validation": "training", "Test": "validation"}[video["subset"]]
        video["frame"] = round(video["duration"] * video.pop("fps"))
    lay_out(real_data, "thumos14", tmp_path / "ours", database)
    for ours, place in {
        "annotations/thumos14.json": "annotations/thumos_14_anno.json",
        "i3d_features": "features/i3d_actionformer_stride4_thumos",
        "clip_features": "clip_img_feat",
    }.items():
        os.renames(tmp_path / "ours" / ours, theirs / place)
    shutil.copy(SHIPPED_PARAMS, tmp_path / "params.yaml")
    download(server, "--from", "thumos-14")
    assert "-S datasets.thumos14.features.image=files" in capsys.readouterr().out
    main(["check", "data/thumos14"])
    report = capsys.readouterr().out
    assert "200 train videos with 3003 instances, 211 test videos with 3325 instances" in report


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    archive, outside = tmp_path / "a.tar.gz", tmp_path / "outside"
    outside.mkdir()
    for name in ("top/part/../../../outside/x", "top/part/../../outside/new/../../target/x", f"{outside}/x"):
        archive.write_bytes(make_archive({name: b"x"}))
        with pytest.raises(InputError, match="would write outside its folder"):
            unpack(archive, ["part"], tmp_path / "target")
    archive.write_bytes(make_archive({"top/part/link": str(outside), "top/part/link/x": b"x"}))
    unpack(archive, ["part"], tmp_path / "target")
    assert list(outside.iterdir()) == []
