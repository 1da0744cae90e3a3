"""A stand-in for W&B's server, on loopback: enough for its client to upload, resume and fetch."""

import contextlib
import gzip
import hashlib
import json
import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

from . import video

_PROJECT = {"id": "project", "name": "project", "entity": {"id": "entity", "name": "entity"}}
_ONE_PAGE = {"pageInfo": {"__typename": "PageInfo", "endCursor": None, "hasNextPage": False}}
_SWEEP = {
    "__typename": "Sweep",
    **dict.fromkeys(("bestLoss", "displayName", "description", "runCountExpected", "updatedAt")),
    "method": "grid",
    "runCount": 0,
    "createdAt": "2027-01-01T00:00:00",
}


@dataclass
class Upload:
    """A video in a history row."""

    key: str
    row: dict
    data: bytes
    caption: str

    @property
    def name(self):
        return self.caption.split(", ")[0]

    @property
    def shades(self):
        return video.shades(self.data)


@dataclass
class StoredRun:
    rows: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    exit_code: int | None = None
    puts: list = field(default_factory=list)  # the name of each file that was uploaded
    gets: list = field(default_factory=list)  # and of each that was downloaded
    log: list = field(default_factory=list)
    config: str = "{}"

    @property
    def videos(self):
        """In history order. Each must have been uploaded, with the bytes that its row names."""
        uploads = []
        for row in self.rows:
            for key in sorted(filter(lambda key: is_video(row[key]), row)):
                for value in row[key].get("videos", [row[key]]):
                    data = self.files[value["path"]]
                    assert hashlib.sha256(data).hexdigest() == value["sha256"]
                    uploads.append(Upload(key, row, data, value.get("caption", "")))
        return uploads

    @property
    def names(self):
        return [upload.name for upload in self.videos]

    @property
    def mp4s(self):
        return [data for name, data in list(self.files.items()) if name.endswith(".mp4")]

    @property
    def metrics(self):
        """(step, values) for each row, without videos, curves and wandb's own keys."""
        return [
            (row["_step"], {k: v for k, v in row.items() if is_metric(k, v)}) for row in self.rows
        ]

    def curve(self, key):
        return [row[key] for row in self.rows if key in row]


def is_metric(key, value):
    return not (key.startswith(("_", "episodes/", "eval/episodes/")) or is_video(value))


def is_video(value):
    return isinstance(value, dict) and value.get("_type") in ("video-file", "videos")


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = defaultdict(StoredRun)
        self.sweep_queue = []  # run ids for wandb.agent
        self.sweeps = {}  # the ids of each one's runs
        self.refused = set()  # ids of runs whose rows get a 503, so that wandb keeps trying
        self.env = {
            "WANDB_MODE": "online",
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_ENTITY": "entity",
            "WANDB_PROJECT": "project",
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def receive_stream(self, run_id, request):
        run, files = self.runs[run_id], request.get("files") or {}
        run.rows += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run.summary = json.loads(line)
        run.log += files.get("output.log", {}).get("content", [])
        if request.get("complete"):
            run.exit_code = request.get("exitcode")

    def answer(self, query, variables):
        if "upsertBucket" in query:
            name = variables.get("name") or variables["id"]
            is_new = name not in self.runs
            self.runs[name].config = variables.get("config") or self.runs[name].config
            project = {**_PROJECT, "name": variables.get("project") or _PROJECT["name"]}
            bucket = {**self._bucket(name), "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": is_new}}
        if "createRunFiles" in query:
            run = variables["run"]
            files = [
                {"name": name, "uploadUrl": f"{self.url}/{run}/{quote(name)}"}
                for name in variables["files"]
            ]
            return {"createRunFiles": {"runID": run, "uploadHeaders": [], "files": files}}
        if "RunResumeStatus" in query:
            name = variables["name"]
            return {"model": {**_PROJECT, "bucket": self._resumable(name)}}
        if "rewindRun" in query:
            run = self.runs[variables["runName"]]
            run.rows = [row for row in run.rows if row["_step"] <= variables["metricValue"]]
            return {"rewindRun": {"rewoundRun": self._bucket(variables["runName"])}}
        if "createAgent" in query:
            return {"createAgent": {"agent": {"id": "agent"}}}
        if "agentHeartbeat" in query:
            due, self.sweep_queue = self.sweep_queue[:1], self.sweep_queue[1:]
            jobs = json.dumps([{"type": "run", "run_id": name, "args": {}} for name in due])
            return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": jobs}}
        if "RunStoppedStatus" in query:
            return {"project": {"run": {"stopped": False}}}
        if "ProbeServerCapabilities" in query:
            return {"MutationType": {"fields": [{"name": "createRunFiles"}]}}
        if "ProbeRunInput" in query:
            return {"RunType": {"fields": [{"name": "projectId"}]}}
        if "ProbeProjectInput" in query:
            return {"ProjectType": {"fields": [{"name": "internalId"}]}}
        if re.search(r"\b(run|runs|sweep)\(", query) and "mutation" not in query:
            return {"project": self._asked_of_project(query, variables)}
        if re.search(r"\bviewer\b", query):
            viewer = {"id": "user", "entity": "entity", "username": "user", "flags": "{}"}
            return {"viewer": {**viewer, "teams": {"edges": []}}}
        if "serverInfo" in query:
            return {"serverInfo": {"features": [], "cliVersionInfo": {"max_cli_version": "99.0.0"}}}
        return {}

    def _asked_of_project(self, query, variables):
        """By `wandb.Api`: a sweep, its runs, a run, or its files."""
        if "runs(" in query:
            filters = variables.get("filters") or ""
            ids = [each for sweep, runs in self.sweeps.items() if sweep in filters for each in runs]
            edges = [{"node": self._run(each), "cursor": each} for each in ids]
            return {"runCount": len(ids), "readOnly": False, "runs": {"edges": edges, **_ONE_PAGE}}
        name = variables.get("name") or variables.get("sweep")
        if "sweep(" in query:
            sweep = {"id": name, "name": name, "state": "FINISHED", "config": "{}", **_SWEEP}
            return {"sweep": sweep if name in self.sweeps else None}
        if name not in self.runs:
            return {"run": None}
        if "files(" not in query:
            return {"run": self._run(name)}
        start = (variables.get("pattern") or "").rstrip("%")
        files = [each for each in list(self.runs[name].files) if each.startswith(start)]
        edges = [{"node": self._file(name, each), "cursor": each} for each in files]
        return {"run": {"fileCount": len(edges), "files": {"edges": edges, **_ONE_PAGE}}}

    def _run(self, name):
        facts = {"state": "finished", "tags": [], "sweepName": None, "projectId": "1"}
        facts["user"] = {"name": "user", "username": "user"}
        texts = dict.fromkeys(("config", "summaryMetrics", "systemMetrics"), "{}")
        return {"id": name, "name": name, "displayName": name, **facts, **texts}

    def _file(self, run_id, name):
        content, url = self.runs[run_id].files[name], f"{self.url}/{run_id}/{quote(name)}"
        return {
            **dict.fromkeys(("id", "name"), name),
            **dict.fromkeys(("url", "directUrl"), url),
            "sizeBytes": len(content),
            "mimetype": "application/octet-stream",
            "updatedAt": "2027-01-01T00:00:00",
            "md5": hashlib.md5(content).hexdigest(),
        }

    def _bucket(self, name):
        identity = {"id": name, "name": name, "displayName": name, "project": _PROJECT}
        return {**identity, "config": "{}", "historyLineCount": len(self.runs[name].rows)}

    def _resumable(self, name):
        if name not in self.runs:
            return None
        run = self.runs[name]
        return {
            **self._bucket(name),
            "historyTail": json.dumps([json.dumps(row) for row in run.rows[-1:]]),
            "summaryMetrics": json.dumps(run.summary),
            "config": run.config,
            "wandbConfig": '{"t": 1}',
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
            "tags": [],
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # clients exit with their sockets open
            super().handle()

    def log_message(self, *args):
        pass

    def do_PUT(self):
        _, run_id, name = urlsplit(self.path).path.split("/", 2)
        self.server.runs[run_id].files[unquote(name)] = self._read()
        self.server.runs[run_id].puts.append(unquote(name))
        self._respond({})

    def do_GET(self):
        _, run_id, name = unquote(urlsplit(self.path).path).split("/", 2)
        run = self.server.runs[run_id]
        run.gets.append(name)
        self._send(run.files[name], "application/octet-stream", 200)

    def do_POST(self):
        body = self._read()
        if self.path == "/graphql":
            request = json.loads(body)
            data = self.server.answer(request["query"], request.get("variables") or {})
            self._respond({"data": data})
        elif self.path.endswith("/file_stream") and self.path.split("/")[-2] in self.server.refused:
            self._respond({}, 503)
        elif self.path.endswith("/file_stream"):
            self.server.receive_stream(self.path.split("/")[-2], json.loads(body))
            self._respond({"exitcode": None, "limits": {}})
        else:
            self._respond({}, 404)

    def _read(self):
        if self.headers.get("Transfer-Encoding") == "chunked":
            body = b"".join(iter(self._read_chunk, b""))
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def _read_chunk(self):
        size = int(self.rfile.readline().partition(b";")[0], 16)
        return self.rfile.read(size + 2)[:size]

    def _respond(self, value, status=200):
        self._send(json.dumps(value).encode(), "application/json", status)

    def _send(self, body, kind, status):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
