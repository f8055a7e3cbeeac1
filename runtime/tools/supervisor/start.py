"""Starts the supervisor. This is short, because Python caches compiled modules but not scripts."""

import os
import sys

if __name__ == "__main__":
    sys.path.append(__file__.rsplit(os.sep, 4)[0])
    from runtime.tools.supervisor.main import main

    os._exit(main())  # This waits for no thread.
