"""A program that passes for a model server: ``PORT LOG MANNER``."""

import fcntl
import json
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

port, log, manner = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404) if self.path == "/props" else self.reply({})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if manner in ("hog", "hang"):
            self.held = b"x" * (300_000_000 if manner == "hog" else 1)
            time.sleep(600)
        text = "MARK generation" if manner == "MARK" else "yes"
        self.reply({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if manner == "crash":
    sys.exit("no such tensor")
with open(log, "a") as company:
    try:
        fcntl.flock(company, fcntl.LOCK_EX | fcntl.LOCK_NB)
        print("alone", file=company, flush=True)
    except BlockingIOError:
        print("together", file=company, flush=True)
    HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
