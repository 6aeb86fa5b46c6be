import io
import os
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from feint.core.errors import FeintError
from feint.series.formats import limits
from feint.series.loading import load

SERIES = "@data\n1,2:a\n3,4:b\n"


def packed(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


FILES = {"Pump/Pump_TRAIN.ts": SERIES, "Pump/Pump_TEST.ts": SERIES, "Pump/Pump.jpg": ""}
GOOD = packed(FILES)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body, length = self.server.first if self.path.startswith("/first") else self.server.reply
        self.send_response(status)
        if length:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply = [], (200, GOOD, len(GOOD))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("FEINT_ARCHIVE_URL", f"http://127.0.0.1:{server.server_port}/sets/")
        monkeypatch.setenv("FEINT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_set_is_downloaded_once(mirror, tmp_path):
    assert load("Pump").classes == load("Pump").classes == ["a", "b"]
    assert mirror.requests == ["/sets/Pump.zip"]
    assert sorted(path.name for path in tmp_path.glob("cache/*/*")) == ["Pump_TEST.ts", "Pump_TRAIN.ts"]


FAILURES = {
    "unknown name": ((404, b"", 0), "no file or folder 'Pump'.*404"),
    "cut connection": ((200, GOOD[:100], len(GOOD)), "couldn't be fetched|can't be unpacked"),
    "page of HTML": ((200, b"<html>Sign in</html>", 0), "can't be unpacked"),
    "other files": ((200, packed({"notes.txt": ""}), 0), "no training and test files"),
    "parent path": ((200, packed({**FILES, "../../escaped": ""}), 0), "leaves its folder"),
    "Windows path": ((200, packed({**FILES, "C:\\escaped": ""}), 0), "leaves its folder"),
    "large when unpacked": ((200, packed({**FILES, "zeros": "0" * 20_000}), 0), "unpacked: .* past the limit"),
    "said to be large": ((200, bytes(2_000), 10**12), "past the limit"),
    "large without notice": ((200, bytes(20_000), 0), "past the limit"),
}


@pytest.mark.parametrize(("reply", "message"), FAILURES.values(), ids=FAILURES)
def test_a_failed_download_leaves_nothing_behind(mirror, tmp_path, monkeypatch, reply, message):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    mirror.reply = reply
    with pytest.raises(FeintError, match=message):
        load("Pump")
    assert list(tmp_path.rglob("*")) == [tmp_path / "cache"]
    mirror.reply = 200, GOOD, len(GOOD)
    assert len(load("Pump").train) == 2


def test_when_the_mirror_is_down_it_says_where_to_put_the_files(mirror, tmp_path):
    mirror.reply, folder = (503, b"", 0), tmp_path / "cache" / "Pump"
    with pytest.raises(FeintError) as error:
        load("Pump")
    assert f"put Pump_TRAIN.ts and Pump_TEST.ts (or .tsv) in {folder}" in str(error.value)
    folder.mkdir()
    for side in ("TRAIN", "TEST"):
        (folder / f"Pump_{side}.ts").write_text(SERIES)
    assert len(load("Pump").test) == 2


@pytest.mark.parametrize("reply", [reply for reply, _ in FAILURES.values()], ids=FAILURES)
def test_a_second_mirror_stands_in(mirror, monkeypatch, reply):
    second, mirror.first = os.environ["FEINT_ARCHIVE_URL"], reply
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    monkeypatch.setenv("FEINT_ARCHIVE_URL", f"{second.replace('sets', 'first')} {second}")
    assert len(load("Pump").train) == 2
    assert mirror.requests == ["/first/Pump.zip", "/sets/Pump.zip"]


def test_a_version_of_equal_length_lies_in_the_set_s_zip(mirror):
    body = packed({**FILES, "Pump_eq_TRAIN.ts": SERIES + "5,6:a\n", "Pump_eq_TEST.ts": SERIES})
    mirror.reply = 200, body, len(body)
    assert (len(load("Pump_eq").train), mirror.requests) == (3, ["/sets/Pump.zip"])
