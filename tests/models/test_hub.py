import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ringmatch.errors import InputError
from ringmatch.models.backbone import DEFAULT_BACKBONE, load_backbone
from ringmatch.models.depth import DEFAULT_DEPTH_MODEL
from ringmatch.models.hub import PINNED_REVISIONS, WEIGHTS, pretrained
from ringmatch.models.lvlm.source import Source


def test_a_downloaded_model_loads_without_a_request(monkeypatch):
    source = Source.named("lvlm")
    source.load_processor(), source.load_network()
    requests = []

    def refuse(connection, *arguments):
        requests.append(arguments)
        raise RuntimeError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr("ssl.SSLSocket.send", refuse)  # for a connection that is already open
    assert source.load_processor().chat_template
    assert source.load_network().config.model_type == "idefics3"
    assert requests == []


def test_a_download_that_was_cut_short_goes_on_and_a_failed_one_is_one_line():
    load_backbone()

    def load(model_id, revision, reachable=True):
        if model_id != DEFAULT_BACKBONE or not reachable:
            raise OSError("a file is missing")
        return revision

    assert pretrained(load, DEFAULT_BACKBONE, WEIGHTS) == PINNED_REVISIONS[DEFAULT_BACKBONE]
    with pytest.raises(InputError, match="a file is missing"):
        pretrained(load, DEFAULT_BACKBONE, WEIGHTS, reachable=False)


def test_every_default_model_is_pinned():
    defaults = {DEFAULT_BACKBONE, DEFAULT_DEPTH_MODEL, Source.named("lvlm").base}
    assert defaults == set(PINNED_REVISIONS)


def test_a_connection_that_keeps_dropping_is_one_line(street, tmp_path):
    revision, paths = PINNED_REVISIONS[DEFAULT_BACKBONE], set()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            paths.add(self.path)
            self.send_response(200)
            self.send_header("X-Repo-Commit", revision)
            self.send_header("ETag", "abc")
            self.send_header("Content-Length", "1000")
            self.end_headers()

        do_GET = do_HEAD  # the promised bytes never come

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        mirror = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"}
        mirror["HF_HUB_ETAG_TIMEOUT"] = str(2**31)
        empty = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_TOKEN": ""}
        command = ["-m", "ringmatch", "locate", street.photo, "--aerial", street.aerial]
        done = subprocess.run(
            [sys.executable, *command],
            env=os.environ | mirror | empty,
            capture_output=True,
            text=True,
        )
        hub.shutdown()
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "could not be downloaded" in done.stderr
    assert f"/{DEFAULT_BACKBONE}/resolve/{revision}/config.json" in paths
