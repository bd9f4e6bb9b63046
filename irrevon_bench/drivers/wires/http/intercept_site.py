"""Makes aiohttp follow the proxy. Under --intercept, a copy of this file is Python's `sitecustomize`.

That may be any Python 3, with none of our packages. `trust_env` would do too, but it also sends ~/.netrc.
"""

import os
import sys


def _follow_the_proxy(aiohttp: object) -> None:
    connector = vars(aiohttp)["TCPConnector"]
    connect = connector.connect

    def through_the_proxy(self: object, req: object, *rest: object, **named: object) -> object:
        url, proxy = getattr(req, "url", None), os.environ.get("https_proxy")
        direct = ["::1", "0.0.0.0", *os.environ.get("no_proxy", "").split(",")]
        if proxy and getattr(url, "host", None) not in direct and not getattr(req, "proxy", None):
            setattr(req, "proxy", sys.modules["yarl"].URL(proxy))  # noqa: B010
        return connect(self, req, *rest, **named)

    connector.connect = through_the_proxy


class _Finder:
    """Waits for the import of aiohttp, so that other programs start no slower."""

    is_finding = False

    def find_spec(self, name: str, *_: object) -> object:
        if name != "aiohttp" or self.is_finding:
            return None
        from importlib.util import find_spec

        self.is_finding = True
        try:
            spec = find_spec(name)
        finally:
            self.is_finding = False
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_change(module: "type(sys)") -> None:  # type: ignore[valid-type]
                load(module)
                if getattr(module, "__name__", "") == name and hasattr(module, "TCPConnector"):
                    _follow_the_proxy(module)

            setattr(spec.loader, "exec_module", load_and_change)  # noqa: B010
        return spec


def _run_the_users_own() -> None:
    """Step aside for the `sitecustomize` that would have been found without this one."""
    folder = __file__.rpartition(os.sep)[0]
    sys.path[:] = [each for each in sys.path if each != folder]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
    _run_the_users_own()
