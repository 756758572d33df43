"""stopwatch.py UNTIL COMMAND...: print its seconds, peak memory and timed lines as JSON.

A process inherits its parent's peak memory, so this small one stands between. A server is
interrupted once it prints UNTIL.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import time

until, *command = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
started, ready, lines = time.perf_counter(), None, []
with subprocess.Popen(
    command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
) as process:
    for line in process.stdout or []:
        lines.append((time.perf_counter() - started, line))
        if until and until in line and not ready:
            ready = lines[-1][0]
            os.killpg(process.pid, signal.SIGINT)
seconds = ready or time.perf_counter() - started
if process.returncode and not ready:
    sys.exit("".join(line for _, line in lines[-20:]))
unit = 1 if sys.platform == "darwin" else 1024
mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 2**20
print(json.dumps({"seconds": seconds, "mb": mb, "lines": lines}))
