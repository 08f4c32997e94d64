"""Trained runs that several tests look at. Treat them as read-only."""

import socket

import pytest
from evalkit.trainers.train import train


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory):
    return train("digits", tmp_path_factory.mktemp("trained") / "digits")


@pytest.fixture(scope="session")
def noisy_run(tmp_path_factory, data_dir):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("trained") / "noisy"
    return train("noisy-mnist", folder, data=data_dir, limit=2000, epochs=4, batch_size=32, device="cpu")


@pytest.fixture
def offline(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
