"""Open each view of the demo's store with the tracekit that this Python has installed."""

import re
import subprocess
import sys
import urllib.request

command = [
    sys.executable,
    "-m",
    "tracekit",
    "ui",
    "--db",
    "tracekit-demo.duckdb",
    "--port",
    "0",
    "--no-browser",
]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        address = re.search(r"http://[\d.:]+", server.stdout.readline())[0]

        def get(path):
            return opener.open(address + path, timeout=120).read().decode()

        run = re.search(r"/runs/\w{32}", get("/runs?q=declined"))[0]
        for path in ("/", run, "/review", "/tools", "/cost", "/variants"):
            for file in re.findall(r'"(/static/[^"]+)"', get(path)):
                assert get(file)
        assert "vegaEmbed" in get("/static/vega.js")
    finally:
        server.terminate()
print("The explorer works.")
