"""A stand-in for Pyroscope and for an OTLP receiver, and a proxy in front of it, on loopback.

OTLP is decoded by the project's own package. Pyroscope's default limits are applied as its source
has them in 2.2. Usage: receiver.py FOLDER. It prints its ports, and then reads FOLDER/plan.json at
each request and adds a line to FOLDER/log.jsonl. tests/support/receiver.lua describes both.
"""
import gzip
import http.server
import json
import os
import re
import select
import socket
import ssl
import sys
import threading
import time

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service

FOLDER = sys.argv[1]
LOCK = threading.Lock()
SCHEMA = {
    "Push": "*series:Series=1",
    "Series": "*labels:Pair=1 *samples:Raw=2",
    "Pair": "name:string=1 value:string=2",
    "Raw": "profile:bytes=1",
    "Pprof": "*types:Type=1 *samples:Sample=2 *locations:Location=4 *functions:Function=5 "
    "*strings:string=6 start:int64=9 duration:int64=10 period_type:Type=11 period:int64=12",
    "Type": "type:int64=1 unit:int64=2",
    "Sample": "*locations:uint64=1 *values:int64=2 *labels:bytes=3",
    "Location": "id:uint64=1 *lines:Line=4",
    "Line": "function:uint64=1",
    "Function": "id:uint64=1 name:int64=2",
}


def message_classes():
    file = descriptor_pb2.FileDescriptorProto(name="standin.proto", syntax="proto3")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for repeated, field_name, kind, number in re.findall(r"(\*?)(\w+):(\w+)=(\d+)", fields):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            if kind in SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, "." + kind
            else:
                field.type = getattr(field, "TYPE_" + kind.upper())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in SCHEMA}


MESSAGES = message_classes()


def check_limits(profile, size, count):
    age = time.time() - profile["start"] / 1e9
    assert -600 < age < 3600, "the profile is outside of the ingestion window"
    assert size <= 2 << 20, "the profile is over the burst"
    assert count <= 16000, "the profile has too many samples"
    assert len(profile["labels"]) <= 30, "too many labels"
    assert "-" not in profile["type"], "sample type contains -"


def add_stack(profile, names, value):
    stack = ";".join(reversed(names))
    profile["stacks"][stack] = profile["stacks"].get(stack, 0) + value


def read_series(series):
    labels = {pair.name: pair.value for pair in series.labels}
    assert len(labels) == len(series.labels), "duplicate label"
    assert labels.get("__name__") and labels.get("service_name"), "a name is missing"
    assert all(re.fullmatch(r"[A-Za-z_]\w*", name, re.A) for name in labels), "invalid label name"
    (raw,) = series.samples
    plain = gzip.decompress(raw.profile)
    pprof = MESSAGES["Pprof"].FromString(plain)
    texts = pprof.strings
    assert texts[0] == "", "string 0 should be empty"
    functions = {function.id: texts[function.name] for function in pprof.functions}
    names = {location.id: functions[location.lines[0].function] for location in pprof.locations}
    assert 0 not in functions and 0 not in names, "an id is 0"
    types = (pprof.types[-1], pprof.period_type)
    profile = {
        "labels": labels,
        "type": ":".join(texts[index] for each in types for index in (each.type, each.unit)),
        "start": pprof.start,
        "duration": pprof.duration,
        "period": pprof.period,
        "stacks": {},
        "count": sum(sample.values[0] for sample in pprof.samples),
    }
    for sample in pprof.samples:
        assert len(sample.values) == len(pprof.types), "sample value length mismatch"
        assert not sample.labels, "labels on samples would split the series"
        add_stack(profile, [names[id] for id in sample.locations], sample.values[-1])
    check_limits(profile, len(plain), len(pprof.samples))
    return profile


def take_push(body, step):
    """As Pyroscope does, this stores each good series, and names the others in one error."""
    profiles, failures = [], []
    for index, series in enumerate(MESSAGES["Push"].FromString(body).series):
        cause = step.get("fail", {}).get(str(index))
        try:
            if not cause:
                profiles.append(read_series(series))
        except AssertionError as error:
            cause = f"invalid_argument: {error}"
        if cause:
            failures.append(f"push series with index {index} and id  failed: {cause}")
    if not failures:
        return 200, "application/proto", b"", profiles
    status = 400 if "invalid_argument" in failures[0] else 429
    return status, "application/json", json.dumps({"message": "; ".join(failures)}).encode(), profiles


def take_otlp(body, step):
    request = service.ExportProfilesServiceRequest.FromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "unknown fields"
    tables, profiles = request.dictionary, []
    for field in tables.DESCRIPTOR.fields:
        table = getattr(tables, field.name)
        entries = [each if isinstance(each, str) else each.SerializeToString() for each in table]
        assert entries and not entries[0], f"{field.name} must start with an empty entry"
        assert len(set(entries)) == len(entries), f"{field.name} has an entry twice"
    texts = tables.string_table
    names = [None]
    for location in tables.location_table[1:]:
        assert texts[tables.mapping_table[location.mapping_index].filename_strindex], "no module"
        names.append(texts[tables.function_table[location.lines[0].function_index].name_strindex])
    for resource in request.resource_profiles:
        labels = {pair.key: pair.value.string_value for pair in resource.resource.attributes}
        assert len(labels) == len(resource.resource.attributes), "duplicate attribute"
        ((sent,),) = [scope.profiles for scope in resource.scope_profiles]
        types = (sent.sample_type, sent.period_type)
        profile = {
            "labels": labels,
            "type": ":".join(texts[i] for t in types for i in (t.type_strindex, t.unit_strindex)),
            "start": sent.time_unix_nano,
            "duration": sent.duration_nano,
            "period": sent.period,
            "stacks": {},
        }
        for sample in sent.samples:
            (value,) = sample.values
            locations = tables.stack_table[sample.stack_index].location_indices
            add_stack(profile, [names[index] for index in locations], value)
        check_limits(profile, size, len(sent.samples))
        profiles.append(profile)
    response = service.ExportProfilesServiceResponse()
    if "rejected" in step:
        response.partial_success.rejected_profiles = step["rejected"]
        response.partial_success.error_message = step["message"]
    return 200, "application/x-protobuf", response.SerializeToString(), profiles


class Receiver(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    plan, steps_taken = None, 0

    def log_message(self, *_):
        pass

    def log(self, **entry):
        entry["headers"] = {name.lower(): value for name, value in self.headers.items()}
        with LOCK, open(FOLDER + "/log.jsonl", "a") as file:
            file.write(json.dumps({"path": self.path, **entry}) + "\n")

    def next_step(self):
        with LOCK, open(FOLDER + "/plan.json") as file:
            plan = json.load(file)
            if plan != Receiver.plan:
                Receiver.plan, Receiver.steps_taken = plan, 0
            Receiver.steps_taken += 1
            return plan["steps"][min(Receiver.steps_taken, len(plan["steps"])) - 1] or {}

    def take(self, body, step):
        kind = self.headers["Content-Type"]
        if "status" in step:
            return step["status"], step.get("type", "text/plain"), step.get("body", "").encode(), []
        if self.path.endswith("/push.v1.PusherService/Push") and kind == "application/proto":
            return take_push(body, step)
        if self.path.endswith("/v1development/profiles") and kind == "application/x-protobuf":
            is_packed = self.headers["Content-Encoding"] == "gzip"
            return take_otlp(gzip.decompress(body) if is_packed else body, step)
        return 404, "text/plain", b"404 page not found", []

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        step, arrived = self.next_step(), time.monotonic()
        if step.get("hang"):
            self.log(status=0, profiles=[])
            self.close_connection = True
            self.rfile.read(1)
            return
        time.sleep(step.get("delay", 0))
        try:
            status, kind, answer, profiles = self.take(body, step)
        except Exception as error:
            status, kind, answer, profiles = 400, "text/plain", repr(error).encode(), []
        self.log(status=status, profiles=profiles, size=len(body), time=arrived)
        self.send_response_only(status)
        headers = {"Content-Type": kind, "Content-Length": len(answer), **step.get("headers", {})}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def do_CONNECT(self):
        """Whatever host is asked for, the tunnel leads to this stand-in's own HTTPS port."""
        self.log(status=200, profiles=[])
        self.close_connection = True
        with socket.create_connection(secure.server_address) as far:
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while True:
                source = select.select(list(other), [], [])[0][0]
                chunk = source.recv(65536)
                if not chunk:
                    return
                other[source].sendall(chunk)


class Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_):
        pass  # A client that refuses the certificate, or is killed, is part of the tests.

    def server_bind(self):
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


def serve(server):
    server.server_activate()
    threading.Thread(target=server.serve_forever, daemon=True).start()


# A port that is bound and does not listen refuses connections, and nothing else can take it.
plain, secure = (Server(("127.0.0.1", 0), Receiver, bind_and_activate=False) for _ in range(2))
plain.server_bind()
secure.server_bind()
if os.path.exists(FOLDER + "/server.pem"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(FOLDER + "/server.pem")
    context.load_verify_locations(FOLDER + "/server.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    serve(secure)
print(plain.server_address[1], secure.server_address[1], flush=True)
for _ in sys.stdin:
    serve(plain)
    print("listening", flush=True)
