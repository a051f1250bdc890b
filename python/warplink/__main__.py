"""`python -m warplink`, for when the scripts folder is not on PATH."""

import os
import subprocess
import sys

from ._process import executable

if __name__ == "__main__":
    command = [executable(), *sys.argv[1:]]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
