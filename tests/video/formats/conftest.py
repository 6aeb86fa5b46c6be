"""Small data sets on disk. Each frame is one shade of grey, so its pixels tell which frame it is."""

import json

import pytest
from PIL import Image

from feint.video.loading import load

SIZE = 64, 32


class Disk:
    def __init__(self, root):
        self.root = root

    def image(self, name, shade, size=SIZE):
        Image.new("RGB", size, (shade,) * 3).save(self.place(name))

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
