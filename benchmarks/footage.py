"""Videos to time on: a moving test pattern with a camera's grain, in H.264 with B-frames."""

from pathlib import Path

import av

_FPS, _BITS_A_PIXEL = 30, 0.13  # which is 8 Mbit/s at 1080p


def write_video(path: Path, width: int, height: int, seconds: float) -> Path:
    source = f"testsrc2=s={width}x{height}:r={_FPS}:d={seconds},noise=alls=8:allf=t,format=yuv420p"
    with av.open(source, format="lavfi") as pattern, av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", _FPS, {"preset": "veryfast"}, width=width, height=height)
        stream.bit_rate = round(width * height * _FPS * _BITS_A_PIXEL)
        for frame in pattern.decode(video=0):
            frame.pict_type = av.video.frame.PictureType.NONE  # or each would be a key frame
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
