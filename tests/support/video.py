"""Real mp4s, made and decoded with ffmpeg."""

import functools
import subprocess
import tempfile
from pathlib import Path

import imageio_ffmpeg
import numpy as np

SHADE = 10  # grey levels between two numbers: far more than compression moves them
SHADES = 25
PLAYABLE = ("-pix_fmt", "yuv420p", "-movflags", "+faststart")


def frame(number, size=(16, 16)):
    """A flat grey image from which `shades` reads `number` back."""
    return np.full((*size, 3), number % SHADES * SHADE, np.uint8)


def decode(data):
    """ffmpeg's description of a video, and its frames."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        path.write_bytes(data)
        reader = imageio_ffmpeg.read_frames(str(path))
        meta = next(reader)
        width, height = meta["size"]
        return meta, [np.frombuffer(raw, np.uint8).reshape(height, width, 3) for raw in reader]


def is_playable(data):
    """H.264 in yuv420p, with even sides."""
    meta = decode(data)[0]
    pictures = (meta["codec"], meta["pix_fmt"].split("(")[0]) == ("h264", "yuv420p")
    is_even = not any(side % 2 for side in meta["size"])
    return pictures and is_even


def same_pictures(one, other):
    return np.array_equal(decode(one)[1], decode(other)[1])


def shades(data):
    return [round(float(image[:8, :8].mean()) / SHADE) for image in decode(data)[1]]


@functools.cache
def _encode(number, options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "16x16", "-i", "-"]
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *source, *options, path]
        subprocess.run(command, input=frame(number).tobytes() * 3, check=True)
        return path.read_bytes()


def mp4(number=0, options=PLAYABLE):
    """Three frames. Each number gives other bytes, through a padding box."""
    return _encode(number % 2, tuple(options)) + b"\0\0\0\x0cfree" + number.to_bytes(4, "big")
