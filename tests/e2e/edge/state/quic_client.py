"""Fills an address's HTTP/3 connections, and tries one more until standard input ends.

Arguments: the port, the CA file and the limit. It prints which were served.
"""

import asyncio
import sys

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.h3.events import HeadersReceived
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection

PATIENCE_SECS = 90
REQUEST = [
    (b":method", b"GET"),
    (b":scheme", b"https"),
    (b":authority", b"localhost"),
    (b":path", b"/"),
]


class Client(QuicConnectionProtocol):
    def __init__(self, ca_file: str) -> None:
        settings = QuicConfiguration(alpn_protocols=H3_ALPN, server_name="localhost")
        settings.load_verify_locations(ca_file)
        quic = QuicConnection(configuration=settings)
        super().__init__(quic)
        self.http = H3Connection(quic)
        self.served = asyncio.Event()

    def quic_event_received(self, event: events.QuicEvent) -> None:
        if isinstance(event, events.HandshakeCompleted):
            self.http.send_headers(0, REQUEST, end_stream=True)
        if any(isinstance(e, HeadersReceived) for e in self.http.handle_event(event)):
            self.served.set()


async def connect(port: int, ca_file: str) -> Client:
    _, client = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: Client(ca_file), local_addr=("127.0.0.1", 0)
    )
    client.connect(("127.0.0.1", port))
    return client


async def run(port: int, ca_file: str, limit: int) -> list[bool]:
    clients = []
    for _ in range(limit):
        clients.append(await connect(port, ca_file))
        await clients[-1].served.wait()
    clients.append(await connect(port, ca_file))
    await asyncio.to_thread(sys.stdin.read)
    for client in reversed(clients):
        client.close()
    return [client.served.is_set() for client in clients]


if __name__ == "__main__":
    visits = run(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
    print(asyncio.run(asyncio.wait_for(visits, PATIENCE_SECS)))
