"""A store of files on 127.0.0.1 that speaks just enough of HTTP, S3 and the Hugging Face Hub."""

import base64
import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class Store(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.sent, self.ranges, self.drops, self.key = {}, 0, True, 0, None

    def handle_error(self, request, address):
        """Clients hang up on a response that they have seen enough of."""

    def environment(self, home):
        """For a process whose clients know of no other server, credentials or settings than these."""
        inherited = ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR", "SYSTEMROOT")
        return {name: os.environ[name] for name in inherited if name in os.environ} | {
            "HOME": home, "USERPROFILE": home,
            "AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made-up-secret",
            "AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
            "HF_ENDPOINT": self.url, "HF_TOKEN": "made-up-token", "HF_HUB_DISABLE_XET": "1", "DO_NOT_TRACK": "1",
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
        }  # fmt: skip


@contextmanager
def serving():
    with Store() as store:
        threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield store
        finally:
            store.shutdown()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self):
        url = urlsplit(self.path)
        self.query, self.files = dict(parse_qsl(url.query)), self.server.files
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.key and self.server.key not in (self.query.get("key"), self.password()):
            return self.send(b"", 403)
        routes = {
            r"/api/datasets/team/data/([\w-]+)/main/?(.*)": self.hub,
            r"/api/.*": lambda: self.send({"id": "team/data"}),
            r"/datasets/team/data/resolve/main/(.*)": self.file,
            r"/bucket/?": self.s3_listing,
            r"/(?:bucket/)?(.*)": self.file,
        }
        path = unquote(url.path)
        return next(route(*match.groups()) for key, route in routes.items() if (match := re.fullmatch(key, path)))

    do_GET = do_HEAD = do_PUT = do_POST = answer

    def password(self):
        return base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode().partition(":")[2]

    def send(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if self.server.drops and len(body) > 1000:
            self.server.drops -= 1
            body, self.close_connection = body[:500], True
        self.server.sent += len(body)
        self.wfile.write(body)

    def digest(self, name):
        return hashlib.sha1(self.files[name]).hexdigest()

    def file(self, name):
        if self.command == "PUT":
            self.files[name], self.body = self.body, b""
            return self.send(b"", ETag=f'"{self.digest(name)}"')
        if name not in self.files:
            return self.send(b"", 404)
        data, tag = self.files[name], f'"{self.digest(name)}"'
        if not (self.server.ranges and (asked := re.match(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")))):
            return self.send(data, ETag=tag)
        start, stop = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
        return self.send(data[start:stop], 206, ETag=tag, Content_Range=f"bytes {start}-{stop - 1}/{len(data)}")

    def under(self, prefix, recursive):
        """Files, and folders with a slash at their end."""
        names = [name for name in self.files if name.startswith(prefix)]
        folders = {prefix + name[len(prefix) :].split("/")[0] + "/" for name in names if "/" in name[len(prefix) :]}
        return (names, []) if recursive else ([name for name in names if "/" not in name[len(prefix) :]], folders)

    def s3_listing(self):
        names, folders = self.under(self.query.get("prefix", ""), not self.query.get("delimiter"))
        items = [
            f"<Contents><Key>{name}</Key><Size>{len(self.files[name])}</Size>"
            f'<ETag>"{self.digest(name)}"</ETag></Contents>'
            for name in names
        ] + [f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>" for folder in folders]
        self.send(f"<ListBucketResult><KeyCount>{len(items)}</KeyCount>{''.join(items)}</ListBucketResult>".encode())

    def hub(self, action, folder):
        def described(name):
            if name not in self.files:
                return {"type": "directory", "path": name.rstrip("/"), "oid": "0"}
            return {"type": "file", "path": name, "size": len(self.files[name]), "oid": self.digest(name)}

        if action == "tree":
            names, folders = self.under(folder and f"{folder}/", self.query.get("recursive", "").lower() == "true")
            if not (names or folders):
                return self.send(b"", 404, X_Error_Code="EntryNotFound")
            return self.send(list(map(described, [*names, *folders])))
        if action == "preupload":
            asked = json.loads(self.body)["files"]
            return self.send({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in asked]})
        if action == "commit":
            for line in map(json.loads, self.body.splitlines()[1:]):
                self.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            return self.send({"commitUrl": f"{self.server.url}/datasets/team/data/commit/0", "commitOid": "0"})
        if action == "paths-info":
            name = dict(parse_qsl(self.body.decode()))["paths"]
            return self.send([described(name)] if name in self.files or self.under(f"{name}/", True)[0] else [])
        return self.send({"id": "team/data"})
