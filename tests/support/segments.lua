-- Stores of made-up history: one real bundle, put at other times.
local contents = require "jitprof.bundle.contents"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local layout = require "jitprof.store.layout"
local packing = require "jitprof.bundle.packing"
local t = require "tests.support.check"
local units = require "jitprof.units"

local segments = {}

segments.ID = "0badf00d"
segments.MINUTE = 60 * 1000000000

-- The files of a bundle that a segment has, by name.
function segments.read(path)
  local files <close> = contents.open(path)
  local model = {}
  for name in ("manifest.json perf.data symbols.tsv counters.csv recipe.lua"):gmatch "%S+" do
    local file <close> = assert(files:open(name))
    model[name] = file:read_all()
  end
  return model
end

-- Puts `model` in a store as the minute from `start`, and returns its path.
-- Options: cores (for its name), kind, id, edit (a function of the manifest).
function segments.put(store, model, start, options)
  options = options or {}
  local manifest = json.decode(model["manifest.json"])
  local time, finish = manifest.time, start + segments.MINUTE
  time.start, time["end"] = units.format_time(start), units.format_time(finish)
  time.end_monotonic_ns = tostring(tonumber(time.start_monotonic_ns) + segments.MINUTE)
  if options.edit then
    options.edit(manifest)
  end
  local folder, sums = t.scratch(), {}
  for name, bytes in pairs(model) do
    local file = folder .. "/" .. name
    fs.write(file, name == "manifest.json" and json.encode(manifest, { pretty = true }) or bytes)
    table.insert(sums, ("%s  %s\n"):format(fs.sha256(file), name))
  end
  fs.write(folder .. "/SHA256SUMS", table.concat(sums))
  local stored =
    { kind = options.kind or "segment", start = start, finish = finish, cores = options.cores or 1 }
  local path = layout.path_of(store, options.id or segments.ID, stored)
  fs.make_directory(layout.workshop(store, segments.ID))
  fs.make_directory(path:match "^(.*)/")
  local archive <close> = packing.pack(folder, "small")
  fs.write(path, archive:read_all())
  return path
end

return segments
