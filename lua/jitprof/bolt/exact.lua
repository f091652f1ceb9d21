--- An exact profile: how often each branch went each way, counted by an instrumented copy.
--- It does not record which function a call through a pointer reached.
local counters = require "jitprof.bolt.counters"
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local fs = require "jitprof.fs"
local log = require "jitprof.bolt.log"
local optimiser = require "jitprof.bolt.optimiser"
local supervise = require "jitprof.bolt.supervise"
local system = require "jitprof.system"
local trial = require "jitprof.bolt.trial"

local exact = {}

local SIZE_LIMIT = 1 << 30
local WRITER_SECONDS = 600
-- A program that only starts and ends, as for --help, takes fewer branches than this.
local FEWEST_BRANCHES = 2000000

---@class jitprof.bolt.Instrumented
---@field path string A hidden copy beside the binary, which counts as it runs.
---@field package kept jitprof.bolt.Store
local Instrumented = {}
Instrumented.__index = Instrumented

function Instrumented:__close()
  for _, name in ipairs { "instrumented", "counts", "counted.fdata" } do
    errors.attempt(fs.remove, self.kept:file(name))
  end
  errors.attempt(fs.remove, self.path)
end

--- A hidden program beside the binary, made from BOLT's output.
---@param kept jitprof.bolt.Store
---@param make fun(instrumented: string, counts: string, output: string)
---@return jitprof.bolt.Temporary
local function place(kept, make)
  local made <close> = files.temporary(kept:file "instrumented.partial")
  make(kept:file "instrumented", kept:file "counts", made.path)
  return trial.place(made.path, kept.path)
end

---@param self jitprof.bolt.Instrumented
---@param app jitprof.bolt.AppConfig
local function build(self, app)
  local kept = self.kept
  -- BOLT looks for its runtime library from the path that it was started by.
  local bolt = assert(fs.realpath(optimiser.find(app.bolt_dir)))
  log.info("%s: making an instrumented copy", app.name)
  local made, problem = optimiser.run {
    bolt = bolt,
    input = kept:original(),
    output = kept:file "instrumented",
    options = {
      "-instrument",
      "-instrumentation-file=" .. kept:file "counted.fdata",
      "-instrumentation-binpath=" .. kept:file "instrumented",
    },
    memory_limit = app.bolt_memory,
    log = kept:file "instrument.log",
  }
  if not made then
    error(problem, 0)
  end
  local placed <close> = place(kept, counters.make_counter)
  fs.rename(placed.path, self.path)
end

--- The path of a binary's exact profile, which sums the counts of all its runs.
---@param kept jitprof.bolt.Store
---@return string
function exact.profile_path(kept)
  return kept:file "exact.profile"
end

--- Makes an instrumented copy of the original. Returns nil and the reason if it cannot.
---@param kept jitprof.bolt.Store
---@param app jitprof.bolt.AppConfig
---@return jitprof.bolt.Instrumented?
---@return string?
function exact.instrument(kept, app)
  if system.uname().machine ~= "x86_64" then
    return nil, "jitprof counts branches only on x86-64"
  end
  local self = setmetatable({ kept = kept, path = files.beside(app.path) }, Instrumented)
  local _, problem = errors.attempt(build, self, app)
  if problem then
    self:__close()
    return nil, problem.message
  end
  return self
end

--- Adds the rows of a profile of branches to `counts`, and returns their total.
---@param counts table<string, integer> By all of a row but its count.
---@param path string
---@return integer
local function add_rows(counts, path)
  local total = 0
  for line in (fs.read(path, SIZE_LIMIT) or ""):gmatch "[^\n]+" do
    local branch, digits = line:match "^(.*) (%d+)$"
    local count = math.tointeger(tonumber(digits or ""))
    if count then
      counts[branch], total = (counts[branch] or 0) + count, total + count
    end
  end
  return total
end

--- Adds what was counted to the binary's exact profile. Returns its path, or nil and the reason.
---@return string?
---@return string?
function Instrumented:save()
  local kept = self.kept
  local writer <close> = place(kept, counters.make_writer)
  fs.set_permissions(writer.path, tonumber("700", 8)) -- a library need not be executable
  local ending = supervise.run({ writer.path }, {}, WRITER_SECONDS, function(line)
    log.debug("%s", supervise.excerpt(line))
  end)
  if not ending or ending.code ~= 0 then
    return nil, "BOLT's runtime " .. (ending and supervise.describe(ending) or "did not end")
  end
  local counts, path, rows = {}, exact.profile_path(kept), {}
  local total = add_rows(counts, kept:file "counted.fdata")
  if total < FEWEST_BRANCHES then
    return nil, ("the instrumented copy counted only %d branches"):format(total)
  end
  add_rows(counts, path)
  for branch, count in pairs(counts) do
    table.insert(rows, ("%s %d\n"):format(branch, count))
  end
  table.sort(rows)
  fs.replace(path, table.concat(rows), files.PRIVATE)
  log.info("counted %d branches; the exact profile has %d rows", total, #rows)
  return path
end

return exact
