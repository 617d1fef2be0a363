"""An HTTP/3 client for the tests: one connection, described by JSON on standard input.

It prints the replies, and whether the server took early data, as JSON.
"""

import asyncio
import json
import pickle
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.h3.events import DataReceived, HeadersReceived
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.tls import SessionTicket

PATIENCE_SECS = 90


@dataclass
class Reply:
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: str = ""


class Client(QuicConnectionProtocol):
    def __init__(self, quic: QuicConnection) -> None:
        super().__init__(quic)
        self.quic = quic
        self.http = H3Connection(quic)
        self.handshake: events.HandshakeCompleted | None = None
        self.open: dict[int, tuple[Reply, asyncio.Future[Reply]]] = {}

    def start(self, host: str, request: dict[str, Any]) -> asyncio.Future[Reply]:
        stream = self.quic.get_next_available_stream_id()
        body = request["body"].encode()
        headers = [
            (":method", request["method"]),
            (":scheme", "https"),
            (":authority", host),
            (":path", request["target"]),
            *request["headers"],
        ]
        encoded = [(name.encode(), value.encode()) for name, value in headers]
        self.http.send_headers(stream, encoded, end_stream=not body)
        if body:
            self.http.send_data(stream, body, end_stream=True)
        done = asyncio.get_running_loop().create_future()
        self.open[stream] = (Reply(), done)
        return done

    def quic_event_received(self, event: events.QuicEvent) -> None:
        if isinstance(event, events.HandshakeCompleted):
            self.handshake = event
        elif isinstance(event, events.StreamReset) and event.stream_id in self.open:
            self.open.pop(event.stream_id)[1].set_exception(ConnectionError(event))
        elif isinstance(event, events.ConnectionTerminated):
            while self.open:
                self.open.popitem()[1][1].set_exception(ConnectionError(event))
        for part in self.http.handle_event(event):
            if not isinstance(part, HeadersReceived | DataReceived):
                continue
            if part.stream_id not in self.open:
                continue
            reply, done = self.open[part.stream_id]
            if isinstance(part, HeadersReceived):
                reply.headers += [(n.decode(), v.decode()) for n, v in part.headers]
            else:
                reply.body += part.data.decode(errors="replace")
            if part.stream_ended:
                del self.open[part.stream_id]
                done.set_result(reply)


async def run(plan: dict[str, Any]) -> dict[str, Any]:
    """Sends the `early` requests with the handshake, and then `requests` one by one."""
    host = plan["host"]
    settings = QuicConfiguration(alpn_protocols=H3_ALPN, server_name=host)
    settings.load_verify_locations(plan["ca_file"])
    jar = Path(plan["ticket_file"])
    if jar.exists():
        settings.session_ticket = pickle.loads(jar.read_bytes())
    tickets: list[SessionTicket] = []
    quic = QuicConnection(configuration=settings, session_ticket_handler=tickets.append)
    transport, client = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: Client(quic), local_addr=("127.0.0.1", 0)
    )
    try:
        client.connect(("127.0.0.1", plan["port"]), transmit=False)
        early = [client.start(host, request) for request in plan["early"]]
        client.transmit()
        await client.wait_connected()
        replies = [await reply for reply in early]
        # Once it has answered this, the server too has finished the handshake.
        await client.ping()
        for request in plan["requests"]:
            pending = client.start(host, request)
            client.transmit()
            replies.append(await pending)
    finally:
        client.close()
        transport.close()
    if tickets:
        jar.write_bytes(pickle.dumps(tickets[-1]))
    assert client.handshake
    return {
        "early_data_accepted": client.handshake.early_data_accepted,
        "replies": [asdict(reply) for reply in replies],
    }


if __name__ == "__main__":
    outcome = asyncio.run(asyncio.wait_for(run(json.load(sys.stdin)), PATIENCE_SECS))
    json.dump(outcome, sys.stdout)
