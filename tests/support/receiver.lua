-- A stand-in for Pyroscope and for an OTLP receiver, on loopback: receiver.py.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local host = require "tests.support.host"
local json = require "jitprof.json"
local t = require "tests.support.check"
local units = require "jitprof.units"
local workloads = require "tests.support.workloads"

local receiver = {}

-- jitprof's environment without any proxy, so that nothing leaves this machine, and with `more`.
function receiver.environment(more)
  local changes = {}
  for _, name in ipairs { "http_proxy", "https_proxy", "all_proxy", "no_proxy" } do
    changes[name], changes[name:upper()] = false, false
  end
  for name, value in pairs(more or {}) do
    changes[name] = value
  end
  return changes
end

-- The paths of a store's segments, oldest first.
function receiver.segments(store)
  local paths = {}
  for _, hour in ipairs(fs.list(store) or {}) do
    for _, name in ipairs(hour:find "^%d.*Z$" and fs.list(store .. "/" .. hour) or {}) do
      if name:find "%-%x+%.zip$" then
        table.insert(paths, ("%s/%s/%s"):format(store, hour, name))
      end
    end
  end
  return paths
end

-- The names of the requests in a store's queue.
function receiver.queued(store)
  local names = {}
  for _, name in ipairs(fs.list(store .. "/push-queue") or {}) do
    if name:find "%.pyroscope$" or name:find "%.otlp$" then
      table.insert(names, name)
    end
  end
  return names
end

-- When a capture began, in milliseconds since 1970.
function receiver.start_of(manifest)
  return units.parse_time(manifest.time.start) // 1000000
end

local function make_certificate(folder)
  local script = [[
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=standin \
      -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem &&
    cat ca.pem key.pem >server.pem]]
  workloads.program "openssl"
  local made = command.run({ "sh", "-c", script }, { cwd = folder })
  t.equal(made.code, 0, made.stderr)
end

-- Options: `down` refuses connections until listen() is called. `tls` adds `secure_url`, which is
-- trusted by the file `ca` and wants the client certificate `cert`; `url` is then a proxy for it.
function receiver.start(options)
  options = options or {}
  local python, folder = workloads.tools .. "/otlp/bin/python3", t.scratch()
  t.need(fs.stat(python), "opentelemetry-proto")
  if options.tls then
    make_certificate(folder)
  end
  local child, ports = host.start { python, "-I", "tests/support/receiver.py", folder }
  local port, secure_port = ports:match "(%d+) (%d+)"
  local self, plans = { port = port, url = "http://127.0.0.1:" .. port }, 0
  self.secure_url = "https://127.0.0.1:" .. secure_port
  self.ca, self.cert = folder .. "/ca.pem", folder .. "/server.pem"

  function self.listen()
    child.stdin:write "\n"
    assert(child.stdout:read_line())
  end

  -- Each step answers one request, and the last one all the rest. {} takes a request as usual.
  -- A step may have: status, body, type and headers; delay; hang; for Pyroscope, fail (causes by
  -- the index of a series); for OTLP, rejected and message.
  function self.plan(...)
    plans = plans + 1
    fs.replace(folder .. "/plan.json", json.encode { number = plans, steps = { ... } })
  end

  -- Forgets all requests, and follows a new plan.
  function self.reset(...)
    fs.write(folder .. "/log.jsonl", "")
    self.plan(...)
  end

  -- Each request as {path, headers, status, size, time, profiles}.
  function self.requests()
    local requests = {}
    for line in assert(fs.read(folder .. "/log.jsonl")):gmatch "(.-)\n" do
      table.insert(requests, (assert(json.decode(line))))
    end
    return requests
  end

  -- Each stored profile as {labels, type, start, duration, period, stacks, total}. `stacks` has
  -- the values by "root;…;leaf". From Pyroscope's format there is also the `count` of samples.
  function self.profiles()
    local profiles = {}
    for _, request in ipairs(self.requests()) do
      for _, profile in ipairs(request.profiles) do
        profile.total = 0
        for _, value in pairs(profile.stacks) do
          profile.total = profile.total + value
        end
        table.insert(profiles, profile)
      end
    end
    return profiles
  end

  self.reset {}
  if not options.down then
    self.listen()
  end
  return self
end

return receiver
