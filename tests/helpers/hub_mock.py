"""A loopback stand-in for the parts of the Hugging Face Hub's API that tell what was saved, and when."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

NEW, OLD = "2999-01-01T00:00:00.000Z", "2020-01-01T00:00:00.000Z"
REPOSITORIES = {
    "models/me/m": {
        "main": {"model.bin": NEW, "README.md": OLD, "last/a b@1.bin": NEW},
        "v1": {"model.bin": OLD},
        "exp/lr": {"model.bin": NEW},
        "refs/pr/3": {"extra.bin": NEW},
    },
    "models/me/empty": {"main": {".gitattributes": NEW}},
    "datasets/me/d": {"main": {"train.parquet": NEW}},
}
BUCKETS = {"buckets/me/b": {"run1/model.bin": OLD, "run10/log.txt": OLD, "run10/model.bin": NEW}}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        url = urlsplit(self.path)
        _, _, kind, owner, name, *route = map(unquote, url.path.split("/"))
        key = f"{kind}/{owner}/{name}"
        if forced := self.server.forced:
            self.answer(*forced)
        elif key in BUCKETS:
            self.bucket(BUCKETS[key], route, url)
        elif key in REPOSITORIES:
            self.repository(REPOSITORIES[key], *route)
        else:
            self.answer(404, {}, {"X-Error-Code": "RepoNotFound"})

    do_POST = do_GET

    def repository(self, revisions, question="revision", revision="main"):
        files = revisions.get(revision)
        if files is None:
            self.answer(404, {}, {"X-Error-Code": "RevisionNotFound"})
        elif question == "revision":
            self.answer(200, {"lastModified": max(files.values()), "siblings": [{"rfilename": f} for f in files]})
        else:
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            dates = {path: [files[f] for f in files if f"{f}/".startswith(f"{path}/")] for path in form["paths"]}
            self.answer(200, [{"path": p, "lastCommit": {"date": max(found)}} for p, found in dates.items() if found])

    def bucket(self, files, route, url):
        """One file a page."""
        prefix, page = "".join(route[1:]), int(parse_qs(url.query).get("page", [0])[0])
        found = [{"type": "file", "path": f, "uploadedAt": files[f]} for f in files if f.startswith(prefix)]
        link = f'<http://{self.headers["Host"]}{url.path}?page={page + 1}>; rel="next"'
        self.answer(200, found[page : page + 1], {"Link": link} if found[page + 1 :] else {})

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
