"""A mail server on loopback that keeps what it is sent."""

import email
import email.policy
import socket
from collections import defaultdict
from contextlib import contextmanager

from aiosmtpd.controller import Controller


class Mailboxes:
    """`received` has the messages by address. An address that starts with `gone` is refused."""

    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?from=pipeline@example.com"
        self.received, self.refusals = defaultdict(list), 0

    def subjects(self, address):
        return [message["subject"] for message in self.received[address]]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone"):
            self.refusals += 1
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        for address in envelope.rcpt_tos:
            self.received[address].append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def mail_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    controller = Controller(Mailboxes(port), "127.0.0.1", port, server_hostname="localhost")
    controller.start()
    try:
        yield controller.handler
    finally:
        controller.stop()
