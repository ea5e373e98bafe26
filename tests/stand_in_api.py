"""A model server in this process, which replies as a test tells it to."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Dribble:
    """A reply that comes a byte at a time and never ends."""

    def __init__(self, start):
        self.start = start


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def api(respond, pages=None, query=""):
    """``respond(body)`` gives a reply, or (status, reply). ``pages`` answer by their path.

    A page may be a function of the body too. With a ``query``, a request without it is refused.
    """
    bodies, closing = [], threading.Event()
    pages = pages or {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(None)

        def do_POST(self):
            self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def answer(self, body):
            path, _, given = self.path.partition("?")
            if given != query:
                self.send((401, {"error": f"{self.path} has no key"}))
            elif path in pages or body is None:
                page = pages.get(path, (404, {}))
                self.send(page(body) if callable(page) else page)
            else:
                bodies.append(body)
                self.send(respond(body))

        def send(self, reply):
            if isinstance(reply, Dribble):
                with contextlib.suppress(OSError):
                    self.wfile.write(reply.start)
                    while not closing.wait(0.02):
                        self.wfile.write(b" ")
                return
            status, content = reply if isinstance(reply, tuple) else (200, reply)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "5")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *words):
            pass

    with _Server(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}/v1" + (query and f"?{query}"), bodies
        finally:
            closing.set()
            http.shutdown()


def chat_reply(content, reason="stop", usage=(10, 3), **message):
    choice = {"message": {"content": content, **message}, "finish_reason": reason}
    return {
        "choices": [choice],
        "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]},
    }


@contextlib.contextmanager
def server(script):
    """Replies with each step of the script in turn, and then with the last for ever."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.headers["Authorization"], body))
            step = script[min(len(requests), len(script)) - 1]
            if step is None:
                time.sleep(3)
                return
            status, reply = step if isinstance(step, tuple) else (200, step)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}/v1", requests
        finally:
            http.shutdown()


def said(text, reason="stop"):
    return {"choices": [{"text": text, "message": {"content": text}, "finish_reason": reason}]}
