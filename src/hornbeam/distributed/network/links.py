"""Connections on which both ends have proved that they know the job's secret."""

import ipaddress
import socket
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from hornbeam.distributed.network.encoding import decode, encode

MESSAGE_BYTES = 1 << 20
"""No longer message is read. More bytes than this travel in pieces."""

HANDSHAKE_SECONDS = 20.0
LINK_ERRORS = (OSError, EOFError, AuthenticationError)
_MOST_UNPROVEN = 128  # callers at once; one more turns away the oldest
_PROBES = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 30_000}


class Link:
    """A ``multiprocessing`` connection with a time limit, whose waiting another thread can cut short."""

    def __init__(self, stream: socket.socket) -> None:
        stream.setblocking(True)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = stream
        self.connection = Connection(stream.dup().detach())
        self.own_host: str = stream.getsockname()[0]
        self.limit(HANDSHAKE_SECONDS)

    def limit(self, seconds: float) -> None:
        """Let a read or write wait this long before it raises ``BlockingIOError``; 0 is for ever."""
        whole, micro = divmod(int(seconds * 1e6), 10**6)
        span = struct.pack("L", int(seconds * 1e3)) if sys.platform == "win32" else struct.pack("ll", whole, micro)
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._stream.setsockopt(socket.SOL_SOCKET, option, span)

    def watch_host(self) -> None:
        """Wait for as long as the other machine answers the system's probes, and half a minute more."""
        self.limit(0)
        self._stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBES.items():
            if hasattr(socket, name):
                self._stream.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def tell(self, *message: Any) -> None:
        self.connection.send_bytes(encode(list(message)))

    def hear(self) -> Any:
        return decode(self.connection.recv_bytes(MESSAGE_BYTES))

    def cut(self) -> None:
        """Make all waiting at either end fail. Any thread may call it."""
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.cut()
        self.connection.close()
        self._stream.close()


def connect(host: str, port: int, secret: bytes) -> Link:
    link = Link(socket.create_connection((host, port), HANDSHAKE_SECONDS))
    try:
        answer_challenge(link.connection, secret)
        deliver_challenge(link.connection, secret)
    except BaseException:
        link.close()
        raise
    return link


class Door:
    """Listens at one address, and gives ``admit`` each caller who knows the secret.

    Every caller has a thread, so that a silent one holds up nobody.
    """

    def __init__(self, host: str, port: int, secret: bytes, admit: Callable[[Link], None]) -> None:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if ipaddress.ip_address(address[0]).is_unspecified:
            raise ValueError(f"{host} stands for every interface; give the address that the workers can reach")
        self._listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
        self._listener.settimeout(1)  # not every system wakes a thread when its socket is shut
        self.host, self.port = self._listener.getsockname()[:2]
        self._secret = secret
        self._admit = admit
        self._lock = threading.Lock()
        self._unproven: list[Link] = []
        self._closed = threading.Event()

    def open(self) -> None:
        in_background(self._accept)

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                link = Link(self._listener.accept()[0])
            except OSError:
                self._closed.wait(0.01)
                continue
            with self._lock:
                self._unproven.append(link)
                if len(self._unproven) > _MOST_UNPROVEN:
                    self._unproven.pop(0).cut()
            in_background(self._challenge, link)

    def _challenge(self, link: Link) -> None:
        try:
            deliver_challenge(link.connection, self._secret)
            answer_challenge(link.connection, self._secret)
            self._forget(link)
            self._admit(link)
        except (*LINK_ERRORS, ValueError):
            self._forget(link)
            link.close()

    def _forget(self, link: Link) -> None:
        with self._lock, suppress(ValueError):
            self._unproven.remove(link)

    def close(self) -> None:
        """Stop listening. Links that were admitted stay open."""
        self._closed.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        with self._lock:
            for link in self._unproven:
                link.cut()


def in_background(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(None, function, "hornbeam-collective", arguments, daemon=True)
    thread.start()
    return thread
