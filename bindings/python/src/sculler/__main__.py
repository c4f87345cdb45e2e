"""The `sculler` command."""

import os
import signal
import subprocess
import sys

from ._paths import COMMAND


def main() -> None:
    words = [str(COMMAND), *sys.argv[1:]]
    if os.name != "nt":
        os.execv(COMMAND, words)
    # The console sends Ctrl-C to the command too, which then stops in its own time.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(words))


if __name__ == "__main__":
    main()
