"""A Hub on loopback that speaks enough of the protocol for the real client to publish and download."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import yaml

TOKEN = "hf_loopback"
OWNER = "org"
LARGE_SUFFIXES = (".safetensors", ".arrow", ".npy")
API = r"/api/(?P<kind>model|dataset|space)s/(?P<name>[^/]+/[^/]+)"
WEB = r"(?:/(?P<kind>dataset|space)s)?/(?P<name>[^/]+/[^/]+)"


@dataclass
class Repo:
    private: bool
    files: dict[str, bytes] = field(default_factory=lambda: {".gitattributes": b""})
    protected: bool = False  # A Space whose files are private and whose app is public.

    @property
    def visibility(self):
        return "protected" if self.protected else "private" if self.private else "public"

    @property
    def sha(self):
        return hashlib.sha1(
            repr([(name, etag(data)) for name, data in sorted(self.files.items())]).encode()
        ).hexdigest()


def etag(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Refusal(Exception):
    def __init__(self, status, message, code="", **details):
        self.status = status
        self.body = {"error": message, "errors": [{"message": message}], **details}
        self.headers = {"X-Error-Message": message, "X-Error-Code": code}


class Hub(ThreadingHTTPServer):
    """`faults` maps the name of a route to a status to answer with, or to "hang up"."""

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos: dict[tuple[str, str], Repo] = {}
        self.blobs, self.faults, self.requests = {}, {}, []
        self.environment = {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_OFFLINE": "0",
        }


class Handler(BaseHTTPRequestHandler):
    ROUTES = (
        ("POST", "/api/repos/create", "create"),
        ("POST", "/api/validate-yaml", "validate"),
        ("POST", API + "/preupload/main", "preupload"),
        ("POST", WEB + r"\.git/info/lfs/objects/batch", "batch"),
        ("PUT", r"/blobs/(?P<oid>\w+)", "upload"),
        ("POST", API + "/commit/main", "commit"),
        ("PUT", API + "/settings", "settings"),
        ("GET", API + r"(?:/revision/\w+)?", "info"),
        ("GET", API + r"/tree/\w+", "tree"),
        ("GET HEAD", WEB + r"/resolve/\w+/(?P<path>.+)", "resolve"),
    )

    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.reply_headers = {}
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        try:
            for methods, pattern, route in self.ROUTES:
                if self.command in methods.split() and (match := re.fullmatch(pattern, path)):
                    if self.server.faults.get(route) == "hang up":
                        return
                    if route in self.server.faults:
                        raise Refusal(self.server.faults[route], "as the test asked")
                    self.send(200, getattr(self, route)(**match.groupdict()), self.reply_headers)
                    return
            raise Refusal(404, "no such page", "EntryNotFound")
        except Refusal as refusal:
            self.send(refusal.status, refusal.body, refusal.headers)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def send(self, status, body, headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass

    @property
    def logged_in(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def repo(self, kind, name):
        repo = self.server.repos.get((kind or "model", name))
        if repo is None or (not self.logged_in and (repo.private or self.command not in ("GET", "HEAD"))):
            raise Refusal(404 if self.logged_in else 401, "Repository not found", "RepoNotFound")
        return repo

    def create(self):
        asked = json.loads(self.body)
        if not self.logged_in:
            raise Refusal(401, "Invalid username or password.")
        if asked["organization"] != OWNER:
            raise Refusal(403, "You don't have the rights to create a repository under this namespace")
        kind, name = asked.get("type", "model"), f"{OWNER}/{asked['name']}"
        url = f"{self.server.url}/{'' if kind == 'model' else kind + 's/'}{name}"
        if (kind, name) in self.server.repos:
            raise Refusal(409, "You already created this repo", url=url)
        self.server.repos[kind, name] = Repo(private=asked.get("visibility") == "private")
        if asked.get("sdk") == "static":
            self.server.repos[kind, name].files |= dict.fromkeys(["README.md", "index.html", "style.css"], b"")
        return {"url": url}

    def validate(self):
        try:
            yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])
        except yaml.YAMLError as error:
            raise Refusal(400, "Invalid YAML") from error
        return {}

    def preupload(self, kind, name):
        self.repo(kind, name)
        modes = {True: "lfs", False: "regular"}
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        files = [{"path": p, "uploadMode": modes[p.endswith(LARGE_SUFFIXES)], "shouldIgnore": False} for p in paths]
        return {"files": files}

    def batch(self, kind, name):
        self.repo(kind, name)
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.server.blobs:
                each["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{each['oid']}"}}
        return {"objects": objects}

    def upload(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "the upload does not match its checksum")
        self.server.blobs[oid] = self.body
        return {}

    def commit(self, kind, name):
        repo = self.repo(kind, name)
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                repo.files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                repo.files[value["path"]] = self.server.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del repo.files[value["path"]]
        return {"commitUrl": f"{self.server.url}/{name}/commit/{repo.sha}", "commitOid": repo.sha}

    def settings(self, kind, name):
        repo, visibility = self.repo(kind, name), json.loads(self.body)["visibility"]
        repo.private, repo.protected = visibility != "public", visibility == "protected"
        return {}

    def info(self, kind, name):
        repo = self.repo(kind, name)
        if expanded := parse_qs(urlsplit(self.path).query).get("expand"):
            return {"id": name} | {key: getattr(repo, key) for key in expanded}
        siblings = [{"rfilename": path} for path in repo.files]
        return {"id": name, "sha": repo.sha, "private": repo.private, "siblings": siblings}

    def tree(self, kind, name):
        files = self.repo(kind, name).files
        return [{"type": "file", "path": path, "size": len(data), "oid": etag(data)} for path, data in files.items()]

    def resolve(self, kind, name, path):
        repo = self.repo(kind, name)
        if path not in repo.files:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        self.reply_headers = {"ETag": f'"{etag(repo.files[path])}"', "X-Repo-Commit": repo.sha}
        return repo.files[path]


@contextmanager
def running_hub(home):
    """Serve a Hub, and point this process's client, and any child's, at it and at an empty cache."""
    from huggingface_hub import constants

    with Hub(home) as hub, pytest.MonkeyPatch.context() as patch:
        for name, value in hub.environment.items():
            patch.setenv(name, value)
        # The client read the environment when it was imported.
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
        patch.setattr(constants, "HF_HUB_CACHE", hub.environment["HF_HUB_CACHE"])
        patch.setattr(constants, "HF_TOKEN_PATH", str(home / "token"))
        patch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        patch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
