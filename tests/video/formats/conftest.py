"""Small data sets on disk. Each frame is one shade of grey, so its pixels tell which frame it is."""

import json

import av
import numpy as np
import pytest
from PIL import Image

from feint.video.loading import load

SIZE = 64, 32


class Disk:
    def __init__(self, root):
        self.root = root

    def image(self, name, shade, size=SIZE):
        Image.new("RGB", size, (shade,) * 3).save(self.place(name))

    def video(self, name, count=12, codec="libx264", options=None, turn=None, start=0, seed=0, **container_options):
        """A drifting texture, with a key frame at every fifth frame."""
        texture = np.random.default_rng(seed).integers(256, size=(8, 16, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
        with av.open(self.place(name), "w", container_options=container_options) as container:
            stream = container.add_stream(codec, 10, {"g": "5"} | (options or {}))
            stream.codec_context.width, stream.codec_context.height = SIZE
            stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            if turn:
                stream.set_display_rotation(turn[0], hflip=turn[1])
            for time in range(count):
                frame = av.VideoFrame.from_ndarray(np.roll(texture, time, 1), format="rgb24")
                frame.pts = start + time
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return self.root / name

    def decoded(self, path):
        """(N, 3, H, W), by PyAV alone."""
        with av.open(self.root / path) as container:
            return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]).transpose(
                0, 3, 1, 2
            )

    def text(self, name, *lines):
        self.place(name).write_text("".join(f"{line}\n" for line in lines))

    def json(self, name, content):
        self.text(name, json.dumps(content))

    def place(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def load(self, suffix="", **options):
        return load(f"{self.root}{suffix}", **options)

    def shades(self, suffix="", **options):
        return [clip.frames[:, 0, 0, 0].tolist() for clip in self.load(suffix, **options)]


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path)
