import socket
import sys

import pytest

from hornbeam.distributed.channel import TIMED_OUT, Channel


@pytest.fixture
def channel():
    """Its other end says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        made = Channel(socket.create_connection(server.getsockname()))
        yield made
        made.close()


def test_a_read_ends_at_its_time_limit(channel):
    channel.set_timeout(0.05)
    with pytest.raises(TIMED_OUT):
        channel.receive()


@pytest.mark.skipif(sys.platform == "win32", reason="Wine refuses this option")
def test_the_first_probe_is_set_under_the_name_that_macos_uses(channel, monkeypatch):
    option = getattr(socket, "TCP_KEEPIDLE", None) or socket.TCP_KEEPALIVE
    monkeypatch.delattr(socket, "TCP_KEEPIDLE", raising=False)
    monkeypatch.setattr(socket, "TCP_KEEPALIVE", option, raising=False)
    channel.keep_alive()
    assert channel._stream.getsockopt(socket.IPPROTO_TCP, option) == 10


def test_a_refused_option_for_probes_does_not_end_the_job(channel, monkeypatch):
    monkeypatch.setattr(socket, "TCP_KEEPCNT", 9999, raising=False)
    channel.keep_alive()
    assert channel._stream.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
