"""Each command, with 10,000 servers and 1,000,000 log lines, and with 1 and 1,000.

Left out are those that wait for a person or change this machine (login, service, key move).
"""

import shlex

from benchmarks.homes import on_both_homes
from benchmarks.messages import KEY

# They leave the home as they found it, so that they can be repeated.
REPEATED = """
status
list
list --json
show s0
test s0
tools s0
tools s0 deny tool_1
tools s0 reset
add new {url} -H x-api-key
edit new --calls-per-minute 60
header set new x-other
header remove new x-other
disable new
enable new
remove new --yes
client add new
client edit new --server s0
client list
client revoke new
admin-token list
audit
logs
logs --tool never
logs --since 2m
key status
config cursor
run -- true
ui --no-browser
"""
ONCE = """
logs --since 1h --json
admin-token add new
admin-token revoke new
doctor
key rotate
key replace
backup saved
install gemini --yes
uninstall gemini --yes
demo
"""


def _work(home):
    def run(line, **options):
        name, words = f"`{line.replace('{url}', 'URL')}`", shlex.split(line.format(url=home.url))
        home.time(name, home.rig.hushgate.run, *words, stdin=f"{KEY}\n", **options)

    home.times["`serve`, until ready"] = [home.rig.ready_ms]
    for line in 3 * REPEATED.strip().splitlines() + ONCE.strip().splitlines():
        run(line)
    run("restore saved", HUSHGATE_HOME=str(home.rig.folder / "restored"))
    home.write_config()
    for line in ("import --dry-run", "import --yes", "import --undo --yes"):
        run(line)


def measure(rig):
    return on_both_homes(rig, _work)
