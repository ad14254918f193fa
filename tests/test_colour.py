"""HDR, rare matrices and interlacing: what reaches an encoder is what a screen shows."""

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc
from builders import measure_video

from mgca.errors import InputError
from mgca.io.video import frames_at

SDR = np.array([[0, 0, 0], [40, 40, 40], [128, 128, 128], [200, 60, 40], [50, 170, 90], [30, 70, 190]])
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087


def write_patches(path, codes, matrix, transfer=ColorTrc.BT709, primaries=ColorPrimaries.BT709):
    """Losslessly, a square for each row of 10-bit `codes`."""
    frame = av.VideoFrame(32 * len(codes), 32, "yuv444p10le")
    for plane, values in zip(frame.planes, np.round(codes).astype("<u2").T, strict=True):
        rows = np.zeros((32, plane.line_size // 2), "<u2")
        rows[:, : frame.width] = np.repeat(values, 32)
        plane.update(rows.tobytes())
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25, width=frame.width, height=32, pix_fmt="yuv444p10le")
        coder = stream.codec_context
        coder.colorspace, coder.color_trc, coder.color_primaries, coder.color_range = (
            matrix,
            transfer,
            primaries,
            1,
        )
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


def patches(path):
    [picture] = frames_at(path, [0], side=8)
    return np.asarray(picture)[4, 4::8].astype(int)


def as_2020(signal):
    luma = signal @ [0.2627, 0.6780, 0.0593]
    return np.c_[64 + 876 * luma, 512 + 896 * (signal[:, [2, 0]] - luma[:, None]) / [1.8814, 1.4746]]


def pq(nits):
    power = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(nits):
    luminance = np.maximum(nits / 1000 @ [0.2627, 0.6780, 0.0593], 1e-12)[:, None]
    scene = nits / 1000 / luminance ** (0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize(("transfer", "curve"), [(ColorTrc.SMPTE2084, pq), (ColorTrc.ARIB_STD_B67, hlg)])
def test_hdr_shows_an_sdr_scene_as_it_was_and_keeps_highlights_apart(transfer, curve, tmp_path):
    assert curve(np.full((1, 3), 203.0))[0, 0] == pytest.approx(
        0.58 if curve is pq else 0.75, abs=0.002
    )  # BT.2408
    nits = np.r_[203 * (SDR / 255) ** 2.4 @ TO_2020.T, np.outer([203, 400, 1000], np.ones(3))]
    found = patches(
        write_patches(tmp_path / "a.mkv", as_2020(curve(nits)), 9, transfer, ColorPrimaries.BT2020)
    )
    np.testing.assert_allclose(found[:-3], SDR, atol=6)
    assert 220 < found[-3, 1] < found[-2, 1] < found[-1, 1]


def test_a_wide_gamut_in_sdr(tmp_path):
    signal = ((SDR / 255) ** 2.4 @ TO_2020.T) ** (1 / 2.4)
    path = write_patches(tmp_path / "a.mkv", as_2020(signal), 9, ColorTrc.BT2020_10, ColorPrimaries.BT2020)
    np.testing.assert_allclose(patches(path), SDR, atol=6)


def test_ycgco(tmp_path):
    codes = (64 + SDR / 255 * 876) @ np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]).T / 4 + [0, 512, 512]
    np.testing.assert_allclose(patches(write_patches(tmp_path / "a.mkv", codes, 8)), SDR, atol=1)


def test_a_matrix_that_cannot_be_read_is_named_before_any_work(tmp_path):
    with pytest.raises(InputError, match=r"as ICtCp.*Export it"):
        measure_video(write_patches(tmp_path / "a.mkv", SDR, 14))


@pytest.mark.parametrize("side", [None, 16])
def test_an_interlaced_frame_shows_one_moment(side, tmp_path):
    fields = np.full((96, 128), 128, np.uint8)
    fields[:64] = 16
    fields[:64:2, :64] = fields[1:64:2, 64:] = 235
    with av.open(str(path := tmp_path / "a.ts"), "w") as container:
        stream = container.add_stream("libx264", 25, {"flags": "+ildct+ilme"}, width=128, height=64)
        for stamp in range(25):
            (frame := av.VideoFrame.from_ndarray(fields, "yuv420p")).pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    [picture] = frames_at(path, [0], side)
    left, right = np.split(np.asarray(picture.convert("L")), 2, axis=1)
    assert picture.size == ((32, 16) if side else (128, 64))
    assert left[:, :-4].min() > 230 and right[:, 4:].max() < 25
