"""A small stand-in for the Hugging Face Hub on loopback: enough of its API for the real client to push and load."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.private = {}, {}  # by repo

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def run(self, script, home, *arguments):
        """Run Python with this server as its Hub, and return the JSON of its last line."""
        settings = {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_TOKEN": "hf_test", "HF_HUB_OFFLINE": "0"}
        env = os.environ | settings | {"HF_HUB_DISABLE_XET": "1", "HF_HUB_ETAG_TIMEOUT": "60", "NO_PROXY": "127.0.0.1"}
        done = subprocess.run([sys.executable, "-c", script, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    def commit(self, repo):
        return hashlib.sha1(b"".join(self.files[repo].values())).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/validate-yaml":
            return self.answer({})
        if self.path == "/api/repos/create":
            request = json.loads(body)
            repo = f"{request['organization']}/{request['name']}"
            hub.files.setdefault(repo, {})
            hub.private.setdefault(repo, request.get("visibility") == "private" or bool(request.get("private")))
            return self.answer({"url": f"{hub.url}/{repo}"})
        repo, action = re.match(r"/api/models/([^/]+/[^/]+)/(\w+)", self.path).groups()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.answer(
                {"files": [{"path": x["path"], "uploadMode": "regular", "shouldIgnore": False} for x in files]}
            )
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                hub.files[repo][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del hub.files[repo][line["value"]["path"]]
        return self.answer({"commitUrl": f"{hub.url}/{repo}/commit/{hub.commit(repo)}", "commitOid": hub.commit(repo)})

    def do_GET(self):
        hub, path = self.server, unquote(urlparse(self.path).path)
        match = re.match(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/[^/]+/?(.*))?", path)
        if not match or match[1] not in hub.files:
            return self.answer({}, 404, X_Error_Code="RepoNotFound")
        repo, action, name = match.groups()
        files, commit = hub.files[repo], hub.commit(repo)
        if action == "resolve" and name in files:
            return self.answer(files[name], X_Repo_Commit=commit, ETag=f'"{hashlib.sha1(files[name]).hexdigest()}"')
        if action == "tree" and not name:
            return self.answer([{"type": "file", "path": x, "size": len(files[x]), "oid": commit} for x in files])
        if action in (None, "revision"):
            siblings = [{"rfilename": x} for x in files]
            return self.answer({"id": repo, "sha": commit, "private": hub.private[repo], "siblings": siblings})
        return self.answer({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)

    do_HEAD = do_GET
