import socket

import pytest

from ringmatch.errors import InputError
from ringmatch.models.backbone import DEFAULT_BACKBONE, load_backbone
from ringmatch.models.hub import WEIGHTS, pretrained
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

    def load(model_id, reachable=True):
        if model_id != DEFAULT_BACKBONE or not reachable:
            raise OSError("a file is missing")
        return model_id

    assert pretrained(load, DEFAULT_BACKBONE, WEIGHTS) == DEFAULT_BACKBONE
    with pytest.raises(InputError, match="a file is missing"):
        pretrained(load, DEFAULT_BACKBONE, WEIGHTS, reachable=False)
