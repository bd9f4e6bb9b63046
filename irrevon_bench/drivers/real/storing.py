"""A destination file that is saved or stored holds no secret. It refers to environment variables instead."""

import re
from collections.abc import Callable, Sequence

from irrevon_bench.destinations.real.file import Call, DestinationFile
from irrevon_bench.drivers.arguments import in_form, in_json, in_url, is_json
from irrevon_bench.drivers.harmless import is_harmless, reads_as_a_name
from irrevon_bench.drivers.secrets import Secrets
from irrevon_bench.support.errors import InputError

_SLOT = re.compile(r"(\$\{\w+\}|\{(?:run|key|id)\}|^(?i:bearer|basic|token) )")
# In a file, a word is left alone unless its name gives it away.
_CREDENTIAL = re.compile(r"auth(?!or\b)|cookie|pass|pwd|secret|token|credential|key$|^pin$", re.IGNORECASE)


def with_variables(call: Call, secrets: Secrets, typed: Sequence[str] = ()) -> Call:
    """Turn each token, and each value that was `typed` as an argument, into a variable.

    That is the variable that it came from, or else one named for its place.
    """
    names: dict[str, str] = {}  # of the variables that we make up, by their values

    def variable(name: str, value: str) -> str:
        if value not in secrets.variables and value not in names:
            made = "IRREVON_" + re.sub(r"\W+", "_", name.upper(), flags=re.ASCII).strip("_")
            names[value] = made + (f"_{len(names) + 1}" if made in names.values() else "")
        return f"${{{secrets.variables.get(value) or names[value]}}}"

    def is_secret(name: str, part: str, whole: str) -> bool:
        if is_harmless(whole) or is_harmless(part) or _SLOT.fullmatch(part):
            return False
        if _CREDENTIAL.search(name) or name == "user" or part in secrets.variables:
            return True
        if re.fullmatch(r"\d{1,5}(\.\d\d)?|[a-zA-Z]{3}", part):  # an amount, or its currency
            return False
        return not reads_as_a_name(part) or any(part in word for word in typed)

    def hide(name: str, value: str) -> str:
        parts = _SLOT.split(value)
        return "".join(variable(name, each) if is_secret(name, each, value) else each for each in parts)

    changes = {
        "url": in_url(call.url, hide) or call.url,
        "body": _in_body(call.body, hide),
        "headers": call.headers and {name: hide(name, value) for name, value in call.headers.items()},
    }
    return call.model_copy(update=changes)


def require_storable(file: DestinationFile) -> None:
    secrets = Secrets()
    secrets.variables.clear()  # whether a file may be stored must not depend on the machine
    for name, call in file:
        if isinstance(call, Call) and (safe := with_variables(call, secrets)) != call:
            place = re.findall(r"\$\{IRREVON_(\w+)\}", repr(safe))[-1].lower()
            raise InputError(
                f"[{name}] of the destination holds a credential or a token at {place}, which would be "
                "stored with the campaign; write it as ${NAME}, and export NAME"
            )


def _in_body(body: str, hide: Callable[[str, str], str]) -> str:
    if is_json(_SLOT.sub("0", body)):
        return in_json(body, hide)
    if body.lstrip().startswith("<"):
        return re.sub(r"""(?<=>)[^<]+|(?<==")[^"]+""", lambda found: hide("text", found[0]), body)
    return in_form(body, hide)
