"""The part of the Hub's API that huggingface_hub uses for us, as that client's source has it."""

import base64
import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_API = r"/api/(?:models|datasets)/([^/]+/[^/]+)"


class RefusedError(Exception):
    pass


class Hub:
    """``repos`` maps a name to its files. ``writes`` lists what was changed."""

    def __init__(self, repos):
        self.repos, self.collections, self.writes, self.bytes_sent = repos, {}, [], 0

    def head_of(self, repo):
        return hashlib.sha1(repr(sorted(self.repos[repo].items())).encode()).hexdigest()

    def routes(self):
        return [
            ("GET /api/whoami-v2", lambda _: {"name": "me", "orgs": []}),
            ("POST /api/validate-yaml", self.validate),
            (f"GET {_API}(?:/revision/(?:refs/pr/1|my/branch|main|\\w{{40}}))?", self.info),
            (f"GET {_API}/tree/\\w+/?(.*)", self.tree),
            (f"POST {_API}/preupload/main", self.preupload),
            (f"POST {_API}/commit/main", self.commit),
            ("GET /api/collections", lambda _: [*map(self.listed, self.collections)]),
            ("POST /api/collections", self.create),
            ("GET /api/collections/([^/]+/[^/]+)", lambda _, slug: self.collection(slug)),
            ("POST /api/collections/([^/]+/[^/]+)/items", self.add),
            ("DELETE /api/collections/([^/]+/[^/]+)/items/(.+)", self.remove),
            (r"(?:GET|HEAD) (?:/datasets)?/([^/]+/[^/]+)/resolve/\w+/(.+)", self.file),
        ]

    def info(self, _, repo):
        files = [{"rfilename": name} for name in self.repos[repo]]
        return {"id": repo, "sha": self.head_of(repo), "siblings": files}

    def validate(self, body):
        named = re.search(r"(?m)^license: (.+)", json.loads(body)["content"])
        if named and named[1] not in ("mit", "apache-2.0"):
            raise RefusedError(400, '"license" must be one of [apache-2.0, mit]')
        return {}

    def file(self, _, repo, name):
        if name not in self.repos[repo]:
            raise RefusedError(404, "EntryNotFound")
        return self.repos[repo][name]

    def tree(self, _, repo, folder):
        return [
            {"type": "file", "path": name, "size": len(content), "oid": "0" * 40}
            | ({"lfs": _pointer(content)} if name.endswith(".safetensors") else {})
            for name, content in self.repos[repo].items()
            if name.startswith(folder)
        ]

    def preupload(self, body, repo):
        answer = {"uploadMode": "regular", "shouldIgnore": False}
        return {"files": [{"path": file["path"]} | answer for file in json.loads(body)["files"]]}

    def commit(self, body, repo):
        header, *files = (json.loads(line)["value"] for line in body.splitlines())
        assert header["parentCommit"] == self.head_of(repo)
        for file in files:
            self.repos[repo][file["path"]] = base64.b64decode(file["content"])
            self.writes.append(f"{repo}/{file['path']}")
        commit = self.head_of(repo)
        return {"commitUrl": f"{self.url}/{repo}/commit/{commit}", "commitOid": commit}

    def collection(self, slug):
        title, repos = self.collections[slug]
        items = [
            {"_id": repo.replace("/", "-"), "id": repo, "type": "model", "position": place}
            for place, repo in enumerate(repos)
        ]
        about = {"owner": {"name": "me"}, "lastUpdated": "2026-01-01T00:00:00.000Z", "position": 0}
        about |= {"private": False, "theme": "blue", "upvotes": 0}
        return {"slug": slug, "title": title, "items": items, **about}

    def listed(self, slug):
        return {key: value for key, value in self.collection(slug).items() if key != "position"}

    def create(self, body):
        self.collections["me/list-1"] = json.loads(body)["title"], []
        self.writes.append("create")
        return self.collection("me/list-1")

    def add(self, body, slug):
        self.collections[slug][1].append(json.loads(body)["item"]["id"])
        self.writes.append("add")
        return self.collection(slug)

    def remove(self, _, slug, item):
        self.collections[slug][1].remove(item.replace("-", "/", 1))
        self.writes.append("remove")
        return {}

    @contextlib.contextmanager
    def serving(self):
        with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as http:
            http.hub, self.url = self, f"http://127.0.0.1:{http.server_port}"
            threading.Thread(target=http.serve_forever, daemon=True).start()
            try:
                yield self
            finally:
                http.shutdown()


def _pointer(content):
    return {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub, asked = self.server.hub, f"{self.command} {unquote(urlsplit(self.path).path)}"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        routes = ((re.fullmatch(pattern, asked), reply) for pattern, reply in hub.routes())
        found, reply = next((route for route in routes if route[0]), (None, None))
        if not found:
            return self.send_error(404)
        status, headers = 200, {}
        try:
            content = reply(body, *found.groups())
        except RefusedError as error:
            status, message = error.args
            content, headers = {"errors": [{"message": message}]}, {"X-Error-Code": message}
        if isinstance(content, bytes):
            headers = {"ETag": _pointer(content)["oid"], "X-Repo-Commit": hub.head_of(found[1])}
            if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                content = content[int(part[1]) : int(part[2]) + 1]
        else:
            content = json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            hub.bytes_sent += self.wfile.write(content)
        return None

    do_GET = do_HEAD = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *words):
        pass
