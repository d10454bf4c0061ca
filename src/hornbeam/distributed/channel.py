"""TCP connections on which both ends have proved, by an HMAC challenge, that they know the job's secret."""

import ipaddress
import math
import socket
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from hornbeam.distributed.encoding import decode, encode

MESSAGE_BYTES = 1 << 20
"""No longer message is read. More bytes than this travel in pieces."""

HANDSHAKE_SECONDS = 20.0
CHANNEL_ERRORS = (OSError, EOFError, AuthenticationError)

TIMED_OUT: type[OSError] = TimeoutError if sys.platform == "win32" else BlockingIOError
"""What a read or write raises at its time limit. Outside Windows, a ``TimeoutError`` means a lost machine."""

_MAX_PENDING = 128  # connections that have yet to pass the challenge; one more closes the oldest
_KEEPALIVE_OPTIONS = {
    "TCP_KEEPIDLE": 10,  # seconds of silence before the first probe
    "TCP_KEEPALIVE": 10,  # the same, on macOS
    "TCP_KEEPINTVL": 5,
    "TCP_KEEPCNT": 4,
    "TCP_USER_TIMEOUT": 30_000,
}


class Channel:
    """A ``multiprocessing`` connection with a time limit, which another thread can shut down to end a wait."""

    def __init__(self, stream: socket.socket) -> None:
        stream.setblocking(True)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = stream
        self.connection = Connection(stream.dup().detach())
        self.own_host: str = stream.getsockname()[0]
        self.set_timeout(HANDSHAKE_SECONDS)

    def set_timeout(self, seconds: float) -> None:
        """Let a read or write wait this long before it raises ``TIMED_OUT``; 0 is for ever."""
        if sys.platform == "win32":
            span = struct.pack("I", min(math.ceil(seconds * 1e3), 2**31 - 1))
        else:
            span = struct.pack("ll", *divmod(int(seconds * 1e6), 10**6))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._stream.setsockopt(socket.SOL_SOCKET, option, span)

    def keep_alive(self) -> None:
        """Wait without a time limit, but fail half a minute after the other machine stops answering TCP probes."""
        self.set_timeout(0)
        self._stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE_OPTIONS.items():
            with suppress(AttributeError, OSError):  # a system that lacks or refuses one only notices a loss later
                self._stream.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def send(self, *message: Any) -> None:
        self.connection.send_bytes(encode(list(message)))

    def receive(self) -> Any:
        return decode(self.connection.recv_bytes(MESSAGE_BYTES))

    def shutdown(self) -> None:
        """Make every read and write fail, at both ends, even one that is waiting. Any thread may call it."""
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.shutdown()
        self.connection.close()
        self._stream.close()


def connect(host: str, port: int, secret: bytes) -> Channel:
    channel = Channel(socket.create_connection((host, port), HANDSHAKE_SECONDS))
    try:
        answer_challenge(channel.connection, secret)
        deliver_challenge(channel.connection, secret)
    except BaseException:
        channel.close()
        raise
    return channel


class Listener:
    """Listens at one address, and hands each connection that passes the challenge to ``on_connect``.

    Each connection is challenged in a thread of its own, so that a silent one delays no other.
    """

    def __init__(self, host: str, port: int, secret: bytes, on_connect: Callable[[Channel], None]) -> None:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if ipaddress.ip_address(address[0]).is_unspecified:
            raise ValueError(f"{host} stands for every interface; give the address that the workers can reach")
        self._socket = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
        self._socket.settimeout(1)  # not every system wakes a thread when its socket is shut
        self.host, self.port = self._socket.getsockname()[:2]
        self._secret = secret
        self._on_connect = on_connect
        self._lock = threading.Lock()
        self._pending: list[Channel] = []
        self._closed = threading.Event()

    def open(self) -> None:
        in_background(self._accept)

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                channel = Channel(self._socket.accept()[0])
            except OSError:
                self._closed.wait(0.01)
                continue
            with self._lock:
                self._pending.append(channel)
                if len(self._pending) > _MAX_PENDING:
                    self._pending.pop(0).shutdown()
            in_background(self._challenge, channel)

    def _challenge(self, channel: Channel) -> None:
        try:
            deliver_challenge(channel.connection, self._secret)
            answer_challenge(channel.connection, self._secret)
            self._forget(channel)
            self._on_connect(channel)
        except (*CHANNEL_ERRORS, ValueError):
            self._forget(channel)
            channel.close()

    def _forget(self, channel: Channel) -> None:
        with self._lock, suppress(ValueError):
            self._pending.remove(channel)

    def close(self) -> None:
        """Stop listening. Channels that have passed the challenge stay open."""
        self._closed.set()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        with self._lock:
            for channel in self._pending:
                channel.shutdown()


def in_background(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(None, function, "hornbeam-collective", arguments, daemon=True)
    thread.start()
    return thread
