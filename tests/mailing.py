"""A real mail server on loopback, which keeps its own books."""

import asyncio
import socket
import ssl
import threading
from contextlib import contextmanager

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

PASSWORD = "tulip-Hush-7731"


class Books:
    """It refuses `nobody`, and hangs up on a message that says `vanish`."""

    def __init__(self):
        self.mails, self.connections = [], []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails += [(each, envelope.original_content) for each in envelope.rcpt_tos]
        if b"vanish" in envelope.original_content:
            server.transport.abort()
        return "250 Queued"


@contextmanager
def mail_server(*, is_strict=False, **options):
    """A strict one requires STARTTLS and a login."""
    books, loop = Books(), asyncio.new_event_loop()
    if is_strict:
        trustme.CA().issue_cert("127.0.0.1").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        options |= {"tls_context": tls, "require_starttls": True, "auth_required": True}
        options["authenticator"] = lambda *given: AuthResult(
            success=given[-1].password == PASSWORD.encode(), handled=False
        )

    def connection():
        books.connections.append(
            SMTP(books, hostname="localhost", enable_SMTPUTF8=True, loop=loop, **options)
        )
        return books.connections[-1]

    async def stop():
        server.close()
        for each in filter(None, (each.transport for each in books.connections)):
            each.abort()
        await asyncio.sleep(0.05)

    listener = socket.create_server(("127.0.0.1", 0))
    books.url = f"smtp://127.0.0.1:{listener.getsockname()[1]}"
    server = loop.run_until_complete(loop.create_server(connection, sock=listener))
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield books
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
