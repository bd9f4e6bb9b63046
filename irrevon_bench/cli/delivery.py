"""Gets a testing command's result to `--out`, JUnit and stdout. No failure of one costs another."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from irrevon_bench.cli.common import note, print_json
from irrevon_bench.drivers.secrets import Secrets
from irrevon_bench.support import files
from irrevon_bench.support.errors import CheckFailed, InputError, Signalled
from irrevon_bench.support.interruption import listening
from irrevon_bench.support.shell import shell_command
from irrevon_bench.testing.result import FAILED, Result
from irrevon_bench.testing.stored import ResultFolder, claimed, is_reserved
from irrevon_bench.views.result import data, text
from irrevon_bench.views.result.junit import as_junit


class Outlets:
    def __init__(
        self, folder: ResultFolder | None, junit: Path | None, *, as_json: bool, shown: Secrets | None
    ) -> None:
        self._folder, self._junit, self._as_json, self._shown = folder, junit, as_json, shown
        self.has_failed = False
        self.reached: list[str] = []  # where the result is
        self.troubles: list[str] = []  # why it is not everywhere
        self.unprinted: OSError | None = None

    def __call__(self, result: Result) -> None:
        """Store a result and print it. The files come first, since stdout can block."""
        folder, junit, self.has_failed = self._folder, self._junit, result.result == FAILED
        is_stored = folder and self._write(folder.path, lambda: folder.save(result))
        if junit:
            self._write(junit, lambda: files.replace_file(junit, as_junit(result)))
        try:
            if self._as_json:
                print_json(data.as_json(result))
            else:
                print(text.as_text(self._shown.revealed(result) if self._shown else result))
            print(end="", flush=True)
        except OSError as error:
            self.unprinted = error
            return
        self.reached.append("standard output")
        if folder and is_stored:
            place = shell_command([str(folder.path)])
            note(f"Stored in {folder.path}. Next: irrevon-bench report {place} --out report.html")

    def keep(self, result: Result) -> None:
        """Store a result that is still growing. If that goes on failing, the last attempt says so."""
        if self._folder:
            with suppress(InputError):
                self._folder.save(result)

    def _write(self, path: Path, write: Callable[[], None]) -> bool:
        try:
            write()
        except InputError as error:
            self.troubles.append(str(error))
            return False
        self.reached.append(str(path))
        return True


@contextmanager
def delivery(
    out: Path | None,
    junit: Path | None,
    *,
    as_json: bool,
    shown: Secrets | None,
    resumes: str | None = None,
    save: Path | None = None,
) -> Iterator[Outlets]:
    """Claim the files and the signals before long work. On leaving, report a signal or a failed write.

    The text has the values of `shown` in place of their digests. `resumes` is the command whose earlier
    result the folder may hold. `save` is a new file that the command writes itself.
    """
    for flag, path in (("--junit", junit), ("--save", save)):
        if out and path and is_reserved(path, out):
            raise InputError(f"{flag} {path} would clash with the result in --out; choose another name")
    if junit and save and os.path.realpath(junit) == os.path.realpath(save):
        raise InputError("--junit and --save name the same file; choose another name for one")
    with listening() as listener, ExitStack() as stack:
        folder = stack.enter_context(claimed(out, resumes)) if out else None
        if junit:  # only now, since it may lie in that folder
            files.require_writable(junit)
        if save:
            files.require_new(save)
        yield (deliver := Outlets(folder, junit, as_json=as_json, shown=shown))
    if listener.heard:
        places = ", ".join(deliver.reached)
        kept = f"what was played went to {places}" if places else "what was played could not be written"
        said = [f"interrupted by {listener.heard.name}", kept, *deliver.troubles]
        raise Signalled("; ".join(said), listener.heard)
    if deliver.troubles:
        raise (CheckFailed if deliver.has_failed else InputError)("; ".join(deliver.troubles))
    if deliver.unprinted:
        raise deliver.unprinted
