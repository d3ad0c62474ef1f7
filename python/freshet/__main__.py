"""Makes `python -m freshet` run the `freshet` command."""

import os
import signal
import sys

from freshet._command import find_command

if __name__ == "__main__":
    command = find_command()
    if command is None:
        sys.exit("freshet: this package came without the freshet command; install the wheel, or put that on PATH")
    # Python ignores these signals, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])
