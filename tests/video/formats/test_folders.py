"""Folders of frames, and through them the decoding of images."""

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageFile

from feint.core.errors import FeintError
from feint.video.formats.synthetic import Drawing
from feint.video.frames import Cache


def test_each_folder_is_a_sequence_in_natural_order(disk):
    for number in 10, 2, 9:
        disk.image(f"me@home/day/f{number}.PNG", number)
        disk.image(f"me@home/night/f{number}.bmp", 100 + number)
    disk.text("me@home/day/._f3.png", "left by macOS")
    assert disk.shades("/me@home", frames=3) == [[2, 9, 10], [102, 109, 110]]
    assert (
        disk.shades("/me@home@day", frames=2, stride=2) == disk.shades("/me@home/day", frames=2, stride=2) == [[2, 10]]
    )
    clips = disk.load(frames=3)
    assert not clips.labelled and clips.classes == [] and clips[0].boxes.shape == (0, 4)
    assert (
        clips.at(classes="cat, dog").counts() == {"cat": 0, "dog": 0} and len(clips.sample(1, torch.Generator())) == 1
    )


def test_earlier_frames_are_scaled_to_the_last(disk):
    disk.image("1.png", 1, (20, 20))
    disk.image("2.png", 2)
    assert disk.load(frames=2)[0].frames.shape == (2, 3, 32, 64)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["L.png", "LA.png", "RGBA.png", "P.png", "I;16.png", "I;16.tif", "I;16.pgm", "CMYK.jpg", "RGB.webp"]
)
def test_every_kind_of_pixel_becomes_rgb(disk, name):
    mode = name.split(".")[0]
    grey = Image.new("I;16", (8, 8), 102 * 257) if mode == "I;16" else Image.new("L", (8, 8), 102).convert(mode)
    grey.save(disk.place(name), **({"transparency": b"\x80\x40"} if mode == "P" else {}))
    assert (disk.load(frames=1)[0].frames.int() - 102).abs().max() <= 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("size", [None, (8, 16)])
def test_a_photo_taken_on_its_side_comes_out_upright(disk, suffix, size):
    image, exif = Image.new("RGB", (64, 32)), Image.Exif()
    image.paste("white", (0, 0, 32, 32))
    exif[ExifTags.Base.Orientation] = 6
    image.save(disk.place(f"a.{suffix}"), exif=exif)
    clips = disk.load(frames=1, size=size)
    assert clips.shape == (size or (32, 64))
    frame = clips[0].frames[0, 0]
    assert frame.shape == clips.shape[::-1] and frame[0].min() > 240 and frame[-1].max() < 15


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_damaged_image_is_named(disk, suffix, kept):
    path = disk.place(f"a.{suffix}")
    Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(FeintError, match=rf"a.{suffix}: this image can't be read"):
        disk.load(frames=1)[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [8_001, 10_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(disk, side):
    disk.image("a.png", 0)
    raw = disk.place("a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + raw[24:29]
    disk.place("a.png").write_bytes(raw[:12] + header + struct.pack(">I", zlib.crc32(header)) + raw[33:])
    with pytest.raises(FeintError, match=r"a.png: .*past the limit of 64 megapixels"):
        disk.load(frames=1)[0]


def test_each_frame_is_decoded_once_and_only_for_its_pixels(disk, monkeypatch):
    for number in range(6):
        disk.image(f"{number}.png", number)
    decoded, load = set(), ImageFile.ImageFile.load
    monkeypatch.setattr(
        ImageFile.ImageFile, "load", lambda image: decoded.add((image.filename, image.fp)) or load(image)
    )
    clips = disk.load()
    assert clips.shape and clips.truth(0) and clips.digest() and not decoded
    assert len([*clips, *clips.mirrored()]) == 9 and len([name for name, file in decoded if file]) == 6


def test_uncompressed_frames_that_differ_in_one_pixel_are_told_apart(disk):
    image = Image.new("RGB", (200, 200))
    image.save(disk.place("a/0.bmp"))
    image.putpixel((50, 50), (1, 0, 0))
    image.save(disk.place("b/0.bmp"))
    assert disk.load("@a", frames=1).shared_with(disk.load("@b", frames=1)) == 0


def test_footage_that_never_changes_cannot_be_split(disk):
    for number in range(20):
        disk.image(f"{number}.png", 0)
    with pytest.raises(FeintError, match="can't be split"):
        disk.load().held_out(0.2, torch.Generator())


def test_the_cache_keeps_the_latest_frames_within_its_limit():
    cache, size = Cache(3 * 3 * 16 * 8), (16, 8)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda time: cache.pixels(Drawing(0, time % 7), size), range(40)))
    assert cache.used == cache.limit
    first, second, *_ = [cache.pixels(Drawing(1, time), size) for time in (0, 1, 2, 0, 3)]
    assert cache.pixels(Drawing(1, 0), size) is first and cache.pixels(Drawing(1, 1), size) is not second
