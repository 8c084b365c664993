import os

import torch

from ringmatch.finetune.store import Stored


def test_two_processes_may_store_one_example_at_once(tmp_path, monkeypatch):
    def store():
        return Stored.of(tmp_path, "key", lambda: {"values": torch.ones(3)})

    def another_process_overtakes(_):
        monkeypatch.undo()
        store()

    monkeypatch.setattr(os, "getpid", lambda: -1)
    monkeypatch.setattr(os, "fsync", another_process_overtakes)
    assert store().read(torch.device("cpu"))["values"].tolist() == [1, 1, 1]
    assert len(list(tmp_path.iterdir())) == 1
