-- `jitprof push` and `continuous --push`, against a stand-in for the receiver on loopback.
local bundles = require "jitprof.bundle"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local pod = require "tests.support.pod"
local receivers = require "tests.support.receiver"
local recordings = require "tests.support.recordings"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local FORMATS = { "pyroscope", "otlp" }
local OLD_BUNDLE = "tests/fixtures/bundle-1.zip"
local NO_CURL = { PATH = "/nonexistent" }

local function push(arguments, env)
  return jitprof.run({ "push", table.unpack(arguments) }, { env = receivers.environment(env) })
end

local function expect(result, code, words)
  t.equal(result.code, code, result.stderr)
  t.contains(result.stderr, words or "")
  return result
end

local function file_with(contents)
  local path = t.scratch() .. "/file"
  fs.write(path, contents)
  return path
end

local function sum(profiles, key)
  local total = 0
  for _, profile in ipairs(profiles) do
    total = total + profile[key]
  end
  return total
end

local function statuses(receiver)
  local list = {}
  for index, request in ipairs(receiver.requests()) do
    list[index] = request.status
  end
  return list
end

local function await(condition)
  t.truthy(task.poll(90, 0.05, condition))
end

local function allocations()
  local folder = t.scratch()
  local argv = { workloads.java(), "-XX:TLABSize=256k", "-XX:-ResizeTLAB", "-cp", workloads.folder }
  table.move({ "Allocates", folder, "100", "once" }, 1, 4, #argv + 1, argv)
  local jvm, path = workloads.start(argv), folder .. "/bundle"
  local run = jitprof.start { "run", "alloc", "--pid", jvm.pid, "-d", 110, "-o", path }
  run.await "sampling: "
  fs.write(folder .. "/go", "")
  expect(run.wait(), 0)
  return jitprof.bundle(path)
end

-- Two programs of different names, which are two services.
local function two_services()
  local other = t.scratch() .. "/other"
  t.equal(command.run({ "cp", workloads.burn, other }).code, 0)
  local script = '"$0" --cpu-seconds 0.2; "$1" --cpu-seconds 0.2'
  return jitprof.capture { "native", "-F", 499, "--", "sh", "-c", script, workloads.burn, other }
end

t.test("a pod's stacks, time and labels arrive in both formats, and in pprof", function()
  local receiver = receivers.start()
  local started = pod.start { command = { workloads.burn }, namespace = "shop", container = "app" }
  local bundle =
    jitprof.sample(300, { "native", "--pid", started.pid, "--label", "ticket.id=OPS-1" })
  started.stop()
  local stacks, node = {}, assert(fs.read "/proc/sys/kernel/hostname"):match "%S+"
  for stack, count in bundle:folded():gmatch "[^;\n]*;([^\n]*) (%d+)\n" do
    stacks[stack] = (stacks[stack] or 0) + tonumber(count)
  end
  local service = bundle.manifest.processes[1].service

  expect(push { bundle.path, receiver.url .. "/", "--label", "2 teams=é\t" }, 0)
  expect(push { bundle.path, receiver.url .. "/v1development/profiles" }, 0)
  local pushed, exported, extra = table.unpack(receiver.profiles())
  t.equal(extra, nil)
  t.equal(pushed.labels, {
    __name__ = "process_cpu",
    __delta__ = "false",
    service_name = service,
    node = node,
    namespace = "shop",
    pod = started.name,
    container = "app",
    ticket_id = "OPS-1",
    _2_teams = "é\\t",
  })
  t.equal(exported.labels, {
    ["service.name"] = service,
    ["host.name"] = node,
    ["k8s.namespace.name"] = "shop",
    ["k8s.pod.name"] = started.name,
    ["k8s.container.name"] = "app",
    ["ticket.id"] = "OPS-1",
  })
  t.equal({ pushed.type, pushed.count }, { "cpu:nanoseconds:cpu:nanoseconds", exported.total })
  t.equal({ exported.type, exported.stacks }, { "samples:count:cpu:nanoseconds", stacks })
  t.near(pushed.total, exported.total * 1e9 / 999, exported.total)
  for _, profile in ipairs { pushed, exported } do
    t.equal(profile.start // 1000000, receivers.start_of(bundle.manifest))
    t.near(profile.duration / 1e9, bundle.manifest.samples.span_seconds, 1e-5)
    t.equal(profile.period, 1000000000 // 999)
  end

  local line = { workloads.program "go", "tool", "pprof", "-raw", bundle.path .. "/profile.pb.gz" }
  local raw = command.run(line, { env = { HOME = t.scratch() } }).stdout
  t.contains(raw, "ticket.id:[OPS-1]")
  t.contains(raw, ("service:[%s]"):format(service))
end)

t.test("each kind of profile arrives under a name of its own, with all its weight", function()
  t.need(system.uid() == 0, "root, to sample context switches")
  local receiver, folder = receivers.start(), workloads.folder
  local kinds = {
    { "off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds", "off_cpu:nanoseconds::", "offcpu" },
    { "wall:wall:nanoseconds:wall:nanoseconds", "wall:nanoseconds:wall:nanoseconds", "wall" },
    { "mutex:delay:nanoseconds:contentions:count", "delay:nanoseconds:mutex:nanoseconds", "locks" },
    { "memory:alloc_space:bytes:space:bytes", "alloc_space:bytes:memory:bytes", "alloc" },
  }
  for _, kind in ipairs(kinds) do
    local bundle = kind[3] == "alloc" and allocations()
      or jitprof.capture { kind[3], "--", folder .. "/locks", 10 }
    local opened <close> = bundles.open(bundle.path)
    for index, format in ipairs(FORMATS) do
      receiver.reset {}
      expect(push { bundle.path, receiver.url, "--push-format", format }, 0)
      local profile = receiver.profiles()[1]
      local name = profile.labels.__name__
      t.equal(name and name .. ":" .. profile.type or profile.type, kind[index])
      t.equal(sum(receiver.profiles(), "total"), opened:profile().weight, kind[3])
    end
  end
end)

t.test("a profile beyond a receiver's limits is split, and all of it arrives", function()
  local receiver = receivers.start()
  -- The first has too many stacks, and the second too many bytes.
  for _, shape in ipairs { { 130, 130, 1 }, { 3000, 1, 1000 } } do
    local callers, leaves, length = table.unpack(shape)
    local methods = {}
    for index = 1, callers do
      methods[index] = ("m"):rep(length) .. index
    end
    local input = recordings.make(methods, { "main" }, function(add)
      for index = 0, callers * leaves - 1 do
        add(
          index / 100,
          1,
          recordings.address(index % leaves + 1) .. recordings.address(index // leaves + 1)
        )
      end
    end)
    for _, format in ipairs(FORMATS) do
      receiver.reset {}
      expect(push { input[1], receiver.url, "--push-format", format, "--map", input[3] }, 0)
      local profiles, starts = receiver.profiles(), {}
      t.at_least(#profiles, 2)
      t.equal(sum(profiles, "total"), callers * leaves * 10000000)
      for _, profile in ipairs(profiles) do
        t.equal(starts[profile.start // 1000000], nil, "Pyroscope would keep only one")
        starts[profile.start // 1000000] = true
      end
    end
  end
end)

t.test("only what the protocol allows is sent again, and no sooner than asked", function()
  local receiver = receivers.start()
  local function outcome(format, code, words, ...)
    receiver.reset(...)
    expect(push { OLD_BUNDLE, receiver.url, "--now", "--push-format", format }, code, words)
    return statuses(receiver)
  end
  local by_date =
    { Date = "Fri, 31 Dec 1999 23:59:59 GMT", ["Retry-After"] = "Sat, 01 Jan 2000 00:00:01 GMT" }
  for format, headers in pairs { pyroscope = { ["Retry-After"] = "2" }, otlp = by_date } do
    t.equal(outcome(format, 0, "429", { status = 429, headers = headers }, {}), { 429, 200 })
    local first, second = table.unpack(receiver.requests())
    t.at_least(second.time - first.time, 2)
  end
  t.equal(outcome("otlp", 0, "503", { status = 503 }, {}), { 503, 200 })
  t.equal(outcome("otlp", 1, "\\x1b[2J", { status = 500, body = "\27[2J" }, {}), { 500 })
  t.equal(outcome("otlp", 1, "413", { status = 413 }, {}), { 413 })
  t.equal(outcome("otlp", 1, "no room", { rejected = 1, message = "no room" }, {}), { 200 })
  t.equal(outcome("otlp", 0, "", { rejected = 0, message = "a warning" }), { 200 })
  t.equal(outcome("pyroscope", 1, "--push-auth", { status = 401 }, {}), { 401 })
  t.equal(outcome("pyroscope", 1, "web page", { status = 200, type = "text/html" }), { 200 })
  local elsewhere = { status = 307, headers = { Location = receiver.url .. "/elsewhere" } }
  t.equal(outcome("pyroscope", 1, "307", elsewhere, {}), { 307 })
  local tomorrow = { status = 429, headers = { ["Retry-After"] = "86400" } }
  t.equal(outcome("pyroscope", 1, "--retry-for", tomorrow), { 429 })

  receiver.reset {}
  expect(push { OLD_BUNDLE, receiver.url }, 1, "--now")
  expect(push { OLD_BUNDLE, receivers.start({ down = true }).url, "--retry-for", 0 }, 1, "reached")
end)

t.test("of a request that Pyroscope took in part, only the rest is sent again", function()
  local receiver, bundle = receivers.start(), two_services()
  receiver.reset({ fail = { ["1"] = "resource_exhausted: push rate limit exceeded" } }, {})
  expect(push { bundle.path, receiver.url }, 0)
  t.equal(statuses(receiver), { 429, 200 })
  t.equal(#receiver.requests()[2].profiles, 1)
  t.equal(sum(receiver.profiles(), "count"), bundle.manifest.samples.count)
  local all = #receiver.profiles()

  receiver.reset(
    { fail = { ["0"] = "invalid_argument: no", ["1"] = "resource_exhausted: wait" } },
    {}
  )
  expect(push { bundle.path, receiver.url }, 1, "rejected 1")
  t.equal({ statuses(receiver), #receiver.profiles() }, { { 400, 200 }, all - 1 })
end)

t.test(
  "HTTPS, a proxy and credentials work, and no command line or message has a secret",
  function()
    workloads.program "curl"
    local receiver, spies = receivers.start { tls = true }, t.scratch()
    local spy = '#!/bin/sh\necho "$@" >>%s/words\nexec %s "$@"\n'
    fs.write(spies .. "/curl", spy:format(spies, command.find "curl"), tonumber("755", 8))
    local auth = file_with '\239\187\191ann:s3"cr\\et\r\n\r\n'
    local headers = file_with "# The tenant\r\nX-Scope-OrgID: shop\r\n"
    local line = { OLD_BUNDLE, receiver.secure_url, "--now", "--push-cert", receiver.cert }
    expect(push(line), 1, "--push-ca")
    table.move(
      { "--push-ca", receiver.ca, "--push-auth", auth, "--push-headers", headers },
      1,
      6,
      6,
      line
    )
    local proxy = "http://bob:hunter2@127.0.0.1:" .. receiver.port
    expect(push(line, { https_proxy = proxy, PATH = spies }), 0)
    local tunnel, request = table.unpack(receiver.requests())
    t.equal(tunnel.headers["proxy-authorization"], "Basic Ym9iOmh1bnRlcjI=")
    t.equal(tunnel.headers.authorization, nil)
    t.equal(request.headers.authorization, "Basic YW5uOnMzImNyXGV0")
    t.equal({ request.headers["x-scope-orgid"], request.status }, { "shop", 200 })
    t.equal(fs.read(spies .. "/words"), "-q --config -\n")

    receiver.reset { status = 401, body = 'YW5uOnMzImNyXGV0 is ann:s3"cr\\et' }
    local refused = expect(push(line), 1, "401").stderr
    t.lacks(refused, "YW5u")
    t.lacks(refused, "s3")
    table.move({ "--retry-for", 0 }, 1, 2, #line + 1, line)
    t.lacks(expect(push(line, { https_proxy = proxy .. "x" }), 1, "proxy").stderr, "hunter2")

    receiver.reset {}
    for _, wrong in ipairs {
      { "http://ann:hunter2@127.0.0.1:" .. receiver.port },
      { receiver.url .. "?token=hunter2" },
      { "hunter2" },
      { receiver.url, "--push-auth", "ann:hunter2" },
      { receiver.url, "--push-auth", file_with "ann\nhunter2\n" },
      { receiver.url, "--push-headers", file_with "hunter2\n" },
    } do
      t.lacks(expect(push { OLD_BUNDLE, table.unpack(wrong) }, 2).stderr, "hunter2")
    end
    t.equal(receiver.requests(), {})
  end
)

t.test("plain HTTP needs no curl, and what does need it is refused at once", function()
  local receiver = receivers.start()
  for _, format in ipairs(FORMATS) do
    local line = { OLD_BUNDLE, receiver.url, "--now", "--push-format", format, "--push-auth" }
    table.insert(line, file_with "t0ken\n")
    receiver.reset {}
    expect(push(line, NO_CURL), 0)
    t.equal(receiver.requests()[1].headers.authorization, "Bearer t0ken")
    t.at_least(sum(receiver.profiles(), "total"), 1)
  end
  expect(push({ OLD_BUNDLE, receiver.secure_url }, NO_CURL), 3, "curl")
  expect(
    push({ OLD_BUNDLE, receiver.url }, { PATH = "/nonexistent", http_proxy = receiver.url }),
    3
  )
end)

-- In namespaces of its own: a name server that knows one name, a receiver, and then the command.
local OWN_NETWORK = [[
import http.server, os, socket, subprocess, sys, threading
os.system("ip link set lo up && mount --bind %s /etc/resolv.conf && mount --bind %s /etc/hosts"
          % tuple(sys.argv[1:3])) and sys.exit(9)
names = socket.socket(type=socket.SOCK_DGRAM)
names.bind(("127.0.0.1", 53))
def answer():
    while True:
        query, peer = names.recvfrom(512)
        known = query[12:].startswith(b"\x09pyroscope\x03svc\x04test\0\0\1")
        record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x7f\0\0\1" if known else b""
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([known]) + b"\0\0\0\0"
        names.sendto(head + query[12:] + record, peer)
class Taker(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
for serve in answer, http.server.HTTPServer(("127.0.0.1", 4040), Taker).serve_forever:
    threading.Thread(target=serve, daemon=True).start()
for host in "pyroscope", "Listed", "unknown":
    line = sys.argv[3:] + ["http://%s:4040" % host]
    print(host, subprocess.run(line, env={"PATH": "/nonexistent"}, stdout=2).returncode)
]]

t.test("without curl, a name is found in /etc/hosts or by DNS with its search list", function()
  t.need(system.uid() == 0, "root, for a network namespace")
  local python = workloads.tools .. "/otlp/bin/python3"
  t.need(fs.stat(python), "opentelemetry-proto")
  local resolver = file_with "nameserver 127.0.0.1\nsearch svc.test\n"
  local hosts = file_with "127.0.0.1\tlocalhost listed # unknown\n"
  local line = { "unshare", "--mount", "--net", python, "-c", OWN_NETWORK, resolver, hosts }
  table.move({ jitprof.path, "push", "--retry-for", "0", OLD_BUNDLE }, 1, 5, #line + 1, line)
  local result = command.run(line)
  t.equal(result.stdout, "pyroscope 0\nListed 0\nunknown 1\n", result.stderr)
end)

local function start_recording(target, store, receiver, ...)
  local line = { "run", "continuous", "--pid", target.pid, "--store", store, "--segment", "1s" }
  local more = { "--no-trigger", "-F", 199, "--label", "zone=a", "--push", receiver.url, ... }
  table.move(more, 1, #more, #line + 1, line)
  return jitprof.start(line, { env = receivers.environment() })
end

local function expect_all_arrived(store, receiver)
  local stored, arrived = {}, {}
  for _, path in ipairs(receivers.segments(store)) do
    local bundle <close> = bundles.open(path)
    if bundle.manifest.samples.count > 0 then
      stored[receivers.start_of(bundle.manifest)] = bundle.manifest.samples.count
    end
  end
  for _, profile in ipairs(receiver.profiles()) do
    local start = profile.start // 1000000
    arrived[start] = (arrived[start] or 0) + profile.count
    t.equal(profile.labels.zone, "a")
  end
  t.equal(arrived, stored)
end

-- Ends a recording. If the machine held it up past its last chance, another sends what is left.
local function finish(run, store, receiver)
  run.signal "TERM"
  expect(run.wait(), 0)
  if receivers.queued(store)[1] then
    local line = { "run", "continuous", "--pod", "none/" .. pod.unique_name(), "--store", store }
    table.move({ "--push", receiver.url }, 1, 2, #line + 1, line)
    jitprof.start(line, { env = receivers.environment() })
    await(function()
      return not receivers.queued(store)[1]
    end)
  end
end

t.test("segments wait through a silent receiver, a restart and a wrong token", function()
  local receiver, store = receivers.start(), t.scratch()
  local target, auth = workloads.start { workloads.burn, "--seconds", "300" }, file_with "old-t0ken"
  receiver.reset { hang = true }
  local run = start_recording(target, store, receiver, "--push-auth", auth)
  await(function()
    return receiver.requests()[1] and #receivers.queued(store) >= 3
  end)
  run.signal "KILL"
  run.wait()

  -- As if it had been killed between storing a segment and queueing it.
  local queued = receivers.queued(store)
  fs.remove(("%s/push-queue/%s"):format(store, queued[#queued]))
  fs.write(store .. "/push-queue/queued-until", queued[#queued - 1]:match "%d+" .. "000000")

  receiver.plan { status = 401 }
  run = start_recording(target, store, receiver, "--push-auth", auth)
  run.await "--push-auth"
  for _, path in ipairs(receivers.queued(store)) do
    t.lacks(fs.read(store .. "/push-queue/" .. path) or "", "t0ken")
  end
  local unpacked = command.run { workloads.program "unzip", "-p", receivers.segments(store)[1] }
  t.contains(unpacked.stdout, "zone")
  t.lacks(unpacked.stdout, "t0ken")
  fs.replace(auth, "new-t0ken")
  receiver.plan {}
  run.await "takes profiles again"
  await(function()
    return not receivers.queued(store)[1]
  end)
  local requests = receiver.requests()
  finish(run, store, receiver)
  t.equal(requests[1].headers.authorization, "Bearer old-t0ken")
  t.equal(receiver.requests()[#requests].headers.authorization, "Bearer new-t0ken")
  expect_all_arrived(store, receiver)
end)

t.test("a full queue drops its oldest requests, and no other file", function()
  local receiver, store = receivers.start { down = true }, t.scratch()
  local target = workloads.start { workloads.burn, "--seconds", "300" }
  local run = start_recording(target, store, receiver)
  run.await "wait in the queue"
  run.signal "TERM"
  expect(run.wait(), 0, store .. "/push-queue")
  local oldest = store .. "/push-queue/" .. receivers.queued(store)[1]
  fs.write(oldest, ("x"):rep(1 << 20))
  fs.write(store .. "/push-queue/notes.txt", "mine")
  start_recording(target, store, receiver, "--push-queue", "1M").await "queue is full"
  t.equal({ fs.stat(oldest) == nil, fs.read(store .. "/push-queue/notes.txt") }, { true, "mine" })

  local line = { "check", "continuous", "--pid", target.pid, "--push-format", "otlp" }
  expect(jitprof.run(line), 2, "without --push")
end)
