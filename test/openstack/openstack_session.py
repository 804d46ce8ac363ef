"""Runs `openstack` commands against one endpoint, and prints each one's status and output as JSON.

Usage: openstack_session.py URL COMMAND...

Each is the command's own entry point in a forked process, so that its slow imports are paid for once.
"""

import json
import os
import sys
import tempfile

from openstackclient import shell

url, *commands = sys.argv[1:]
for name in [name for name in os.environ if name.startswith("OS_")]:
    del os.environ[name]
os.environ.update(OS_AUTH_TYPE="admin_token", OS_TOKEN="admin", OS_ENDPOINT=url)

results = []
for command in commands:
    with tempfile.TemporaryFile("w+") as output:
        child = os.fork()
        if child == 0:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            sys.exit(shell.main(command.split()))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        results.append({"status": status, "output": output.read()})
print(json.dumps(results))
