-- Reads the result of a capture.
local contents = require "jitprof.bundle.contents"
local coverage = require "jitprof.bundle.coverage"
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"
local folder = require "jitprof.capture.folder"
local handle = require "jitprof.base.handle"
local json = require "jitprof.json"
local native_profile = require "jitprof.native.profile"
local native_symbols = require "jitprof.native.symbols"
local output = require "jitprof.bundle.output"
local packing = require "jitprof.bundle.packing"
local profile = require "jitprof.profile"
local scratch = require "jitprof.bundle.scratch"
local shell_words = require "jitprof.base.shell_words"
local sums = require "jitprof.bundle.sums"
local tables = require "jitprof.base.tables"

local bundle = {}

bundle.FORMAT = 1

local MANIFEST_LIMIT = 16 << 20
local COUNTERS_LIMIT = 256 << 20
local FILES_READ = { "manifest.json", "perf.data", "symbols.tsv", "counters.csv" }

---@class jitprof.Bundle
---@field path string
---@field manifest table
---@field package files jitprof.Contents
---@field package closed boolean?
local Bundle = {}
Bundle.__index = Bundle

---@param self jitprof.Bundle
local function expect_open(self)
  handle.refuse_closed(self.closed, "Bundle")
end

---@param path string
---@param problem string
local function damaged(path, problem)
  errors.fail("damaged-bundle", ("%s: %s"):format(path, problem), "copy the bundle again")
end

---@param files jitprof.Contents
---@return table
local function read_manifest(files)
  local path = files.path
  if folder.is_unsealed(path) and not files:has(sums.FILE) then
    local message = path .. " is a capture that is still running, or was cut off"
    local remedy = "once it has stopped: jitprof recover " .. shell_words.quote(path)
    errors.fail("unsealed-bundle", message, remedy)
  end
  local file <close>, problem = files:open "manifest.json"
  if not file and files:has "manifest.json" then
    damaged(path, assert(problem).message)
  elseif not file then
    local message = ("%s is not a bundle (%s)"):format(path, assert(problem).message)
    errors.fail("not-a-bundle", message, "name the folder or zip that `jitprof run` made")
  end
  ---@cast file -?
  local manifest = json.decode(file:read_all(MANIFEST_LIMIT))
  if type(manifest) ~= "table" or math.type(manifest.format) ~= "integer" then
    damaged(path, "manifest.json is not a jitprof manifest")
  elseif manifest.format > bundle.FORMAT then
    local message = ("%s has format %d, which is newer than this jitprof"):format(
      path,
      manifest.format
    )
    errors.fail("newer-bundle", message, "read it with the jitprof that made it")
  end
  return manifest --[[@as table]]
end

---Opens a bundle without checking its sums.
---@private
---@param files jitprof.Contents
---@return jitprof.Bundle
function bundle.of(files)
  return setmetatable({ path = files.path, manifest = read_manifest(files), files = files }, Bundle)
end

---Opens a bundle, and raises unless the files that reports are made from match their sums.
---@private
---@param files jitprof.Contents
---@return jitprof.Bundle
function bundle.checked(files)
  local opened = bundle.of(files)
  local listed, problem = sums.read(files)
  if not listed then
    damaged(files.path, sums.FILE .. ": " .. problem)
  end
  for _, name in ipairs(FILES_READ) do
    local mismatch = sums.mismatch(files, name, assert(listed)[name])
    if mismatch then
      damaged(files.path, name .. ": " .. mismatch)
    end
  end
  return opened
end

---Opens the bundle in a folder or a zip. Nothing in it is run. It raises "damaged-bundle" if the
---manifest, the samples, the names or the counters differ from their sums.
---@param path string
---@return jitprof.Bundle
function bundle.open(path)
  local files = contents.open(path)
  local opened, problem = errors.attempt(bundle.checked, files)
  if not opened then
    files:close()
    error(problem, 0)
  end
  return opened
end

---Copies the bundle to a new folder, or to a new zip if `path` ends in ".zip".
---@param path string
---@return string path
function Bundle:save(path)
  expect_open(self)
  if type(path) ~= "string" or output.uses_stdout(path) then
    error("save needs the path of a folder or zip", 2)
  end
  local planned = output.plan(path, path)
  packing.unpack(self.files, planned.folder)
  return output.deliver(planned, { path = planned.folder }).path
end

---Closes the bundle's zip, or removes its temporary folder. Loaded profiles stay usable.
function Bundle:close()
  self.closed = true
  self.files:close()
  scratch.remove(self.path)
end
Bundle.__close = Bundle.close

---@package
---@param name string
---@return jitprof.File
function Bundle:open_file(name)
  local file, problem = self.files:open(name)
  if not file then
    damaged(self.path, assert(problem).message)
  end
  return file --[[@as jitprof.File]]
end

---@param self jitprof.Bundle
---@return boolean
local function has_sampled(self)
  expect_open(self)
  return self.files:has "perf.data"
    or type(self.manifest.time) == "table" and self.manifest.time ~= json.null
end

---@param self jitprof.Bundle
---@param wants_lines boolean
---@param wants_times boolean?
---@return jitprof.native.Profile
local function load(self, wants_lines, wants_times)
  local journal <close> = self:open_file "perf.data"
  local names <close> = self:open_file "symbols.tsv"
  local symbols <close> = native_symbols.new_table()
  symbols:load(names)
  local sampling = field(self.manifest, "table", "sampling") or {}
  return native_profile.load(journal, symbols, {
    lines = sampling.lines == true and wants_lines,
    stubs = sampling.all_methods_known == true,
    times = wants_times,
    kind = field(self.manifest, "string", "kind"),
  })
end

---Loads the bundle's samples. `lines = false` merges the source lines of each method, and
---`times = false` saves 24 bytes a sample where neither `from`, `to` nor `each_sample` is needed.
---@param options {lines: boolean?, times: boolean?}?
---@return jitprof.Profile
function Bundle:profile(options)
  if not has_sampled(self) then
    errors.fail(
      "no-samples",
      self.path .. " comes from a run that ended before sampling",
      "read its manifest.json"
    )
  end
  options = options or {}
  local problem = tables.check_fields(options, { lines = "boolean", times = "boolean" })
  if problem then
    error(problem, 2)
  end
  local stacks = load(self, options.lines ~= false, options.times ~= false)
  coverage.judge(self.manifest, stacks) -- An older release may have judged it by another rule.
  local counters <close> = options.times ~= false and self.files:open "counters.csv" or nil
  local loaded = profile.wrap(stacks, self.manifest, counters and counters:read_all(COUNTERS_LIMIT))
  local stated = field(self.manifest, "number", "samples", "count") or 0
  if loaded.samples ~= stated then
    local message = "perf.data has %d samples, and manifest.json states %s"
    damaged(self.path, message:format(loaded.samples, stated))
  end
  return loaded
end

---Counts in the journal what the manifest states under `samples`.
---@nodoc
---@return {count: integer, kernel: integer, lost: integer, throttled: integer}
function Bundle:count_samples()
  if not has_sampled(self) then
    return { count = 0, kernel = 0, lost = 0, throttled = 0 }
  end
  local stacks <close> = load(self, false)
  local totals = stacks:totals()
  return {
    count = totals.all.count,
    kernel = totals.kernel.count,
    lost = totals.lost,
    throttled = totals.throttles,
  }
end

return bundle
