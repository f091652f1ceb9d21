-- Runs `jitprof run continuous`, and reads the manifests in its store.
local bundle = require "jitprof.bundle"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local t = require "tests.support.check"
local task = require "jitprof.task"

local continuous = {}

local PATIENCE = 90 -- seconds

-- Takes the options of `jitprof.start`, and `recipe`. Returns what that does, with `store` and the
-- functions below.
function continuous.start(arguments, options)
  options = options or {}
  local store, manifests = t.scratch() .. "/store", {}
  jitprof.with_defaults(arguments, { ["--store"] = store, ["--segment"] = "1s", ["-F"] = 199 })
  local run =
    jitprof.start({ "run", options.recipe or "continuous", table.unpack(arguments) }, options)
  run.store = store

  -- The manifests, oldest first. Each has its bundle's `path`.
  function run.segments()
    local list = {}
    for _, hour in ipairs(fs.list(store) or {}) do
      for _, name in ipairs(hour:find "Z$" and fs.list(store .. "/" .. hour) or {}) do
        local path = ("%s/%s/%s"):format(store, hour, name)
        if not manifests[path] then
          local opened <close> = bundle.open(path)
          manifests[path], opened.manifest.path = opened.manifest, path
        end
        if not name:find "%-detail%.zip$" then
          table.insert(list, manifests[path])
        end
      end
    end
    table.sort(list, function(a, b)
      return tonumber(a.time.start_monotonic_ns) < tonumber(b.time.start_monotonic_ns)
    end)
    return list
  end

  -- The first entry of any segment's `processes` with this pid, and that segment. A segment can end
  -- while a container's process is still runc, and that one does not count.
  function run.find_process(pid)
    for _, manifest in ipairs(run.segments()) do
      for _, entry in ipairs(manifest.processes) do
        if entry.pid == pid and not tostring(entry.name):find "^runc:" then
          return entry, manifest
        end
      end
    end
  end

  function run.await_process(pid)
    local found = task.poll(PATIENCE, 0.05, function()
      return run.find_process(pid)
    end)
    assert(found, ("no segment has pid %d; jitprof printed: %s"):format(pid, run.stderr()))
    return run.find_process(pid)
  end

  function run.await_segments(count)
    local has_enough = task.poll(PATIENCE, 0.05, function()
      return #run.segments() >= count
    end)
    assert(has_enough, "too few segments; jitprof printed: " .. run.stderr())
  end

  -- Ends it as a service manager would.
  function run.finish()
    run.signal "TERM"
    local result = run.wait()
    t.equal(result.code, 0, result.stderr)
    return result
  end

  return run
end

return continuous
