"""Makes one child send its requests for some hosts to the proxy. Nothing outside its environment changes."""

import json
import os
import ssl
from collections.abc import Mapping
from pathlib import Path

import trustme

from irrevon_bench.drivers.wires.http.proxy import Proxy
from irrevon_bench.drivers.wires.http.route import Route

_TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


async def intercepting(proxy: Proxy, hosts: Mapping[str, Route], folder: Path) -> dict[str, str]:
    """The child's variables. The authority's key stays in memory, and only its certificate is written."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*hosts).configure_cert(tls)
    authority.cert_pem.write_to_path(certificate := str(folder / "ca.pem"))
    port, tls_port = await proxy.intercept(hosts, tls)
    direct = ",".join(host for host in ("127.0.0.1", "localhost") if host not in hosts)
    address = f"http://127.0.0.1:{port}"
    proxies = {"http_proxy": address, "https_proxy": address, "all_proxy": "", "no_proxy": direct}
    preload = json.dumps(str(Path(__file__).with_name("intercept.cjs")), ensure_ascii=False)
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(_TRUST, certificate),
        "NODE_OPTIONS": f"{os.getenv('NODE_OPTIONS', '')} --require {preload}".strip(),
        "IRREVON_INTERCEPT": json.dumps({"hosts": list(hosts), "port": port, "tlsPort": tls_port}),
    }
