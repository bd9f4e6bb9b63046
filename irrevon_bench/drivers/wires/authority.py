"""The throwaway certificate authority of one run. Every wire shares it, so a program has one to trust."""

import os
import ssl
from functools import cache
from pathlib import Path

import trustme

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)


class Authority:
    """Its key stays in memory, and only its certificate is written."""

    def __init__(self, folder: Path) -> None:
        self._ca, self.certificate = trustme.CA(), folder / "ca.pem"
        self.certificate.write_bytes(self._ca.cert_pem.bytes())

    def server_for(self, *hosts: str) -> ssl.SSLContext:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(*hosts).configure_cert(tls)
        return tls

    def trusted_as_well(self) -> dict[str, str]:
        """The variables that make a program trust it beside the authorities that it trusts already."""
        system = os.getenv("SSL_CERT_FILE"), ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES
        # Node adds its file to its own authorities. The others take theirs in place of the system's.
        others = {"SSL_CERT_FILE": system, "CURL_CA_BUNDLE": system, "NODE_EXTRA_CA_CERTS": ()}
        return {name: self._bundle(name, os.getenv(name), *files) for name, files in others.items()}

    def _bundle(self, name: str, *files: str | None) -> str:
        readable = (Path(each) for each in files if each and os.access(each, os.R_OK))
        theirs = next((each.read_bytes() for each in readable if each.is_file()), b"")
        bundle = self.certificate.with_name(f"{name.lower()}.pem")
        bundle.write_bytes(self.certificate.read_bytes() + theirs)
        return str(bundle)


@cache
def authority_of(folder: Path) -> Authority:
    """The authority of the run that has this temporary folder."""
    return Authority(folder)
