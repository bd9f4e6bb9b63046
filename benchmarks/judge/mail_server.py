"""An SMTP server on loopback that keeps every message, as a real one would deliver it."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email import message_from_bytes
from socketserver import StreamRequestHandler, ThreadingTCPServer

Delivered = Counter[tuple[str, str, str]]
"""How many mails there are with each order, subject and recipient's name."""


@contextmanager
def mail_server(delivered: Delivered) -> Iterator[str]:
    """Serve, and give the URL."""
    lock = threading.Lock()

    class Conversation(StreamRequestHandler):
        def handle(self) -> None:
            recipients: list[str] = []
            with suppress(OSError):
                self.wfile.write(b"220 mail.test\r\n")
                for line in self.rfile:
                    verb = line[:4].upper()
                    if verb in (b"MAIL", b"RSET"):
                        recipients = []
                    elif verb == b"RCPT":
                        recipients.append(line.decode().partition("<")[2].partition("@")[0])
                    elif verb == b"DATA":
                        self.take(recipients)
                    self.wfile.write(b"221 Bye\r\n" if verb == b"QUIT" else b"250 OK\r\n")

        def take(self, recipients: list[str]) -> None:
            self.wfile.write(b"354 Go on\r\n")
            data = b""
            while (line := self.rfile.readline()) != b".\r\n":
                if not line:
                    raise ConnectionError
                data += line
            order, subject = data.split()[-1].decode(), message_from_bytes(data)["Subject"]
            with lock:
                delivered.update((order, subject, name) for name in recipients)

    with ThreadingTCPServer(("127.0.0.1", 0), Conversation) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"smtp://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
