--- Which of a program's shared libraries are optimised, and what stays out of reach. A library
--- that is taken is one more app, whose `program` is set.
local collector = require "jitprof.bolt.collector"
local errors = require "jitprof.errors"
local files = require "jitprof.bolt.files"
local jp = require "jitprof"
local json = require "jitprof.json"
local ownership = require "jitprof.bolt.ownership"
local readiness = require "jitprof.bolt.readiness"
local start_check = require "jitprof.bolt.start_check"
local store = require "jitprof.bolt.store"
local task = require "jitprof.task"
local text = require "jitprof.text"

local libraries = {}

-- Percentages of the samples. A file is listed from LISTED, and optimised by default from HOT.
local LISTED, HOT = 1, 5
-- Fewer samples than this say nothing of shares.
local FEWEST_SAMPLES = 200
local CHECK_SAMPLES, CHECK_SECONDS = 4000, 3
local NO_FILE = ""
local NAME_IT = "To optimise it for every program that loads it, name it in --libraries or "
  .. "LIBRARIES."

--- Samples by file.
---@class jitprof.bolt.Tally
---@field total integer
---@field inside integer The program itself.
---@field others table<string, integer>

--- A file besides the program. It is taken unless it has a cause.
---@class jitprof.bolt.Share
---@field path string
---@field percent integer
---@field cause? string
---@field remedy? string

---@class jitprof.bolt.Reach
---@field program_percent? integer Nil if too few samples were seen.
---@field out_of_reach_percent? integer
---@field files jitprof.bolt.Share[] Largest first.

---@return jitprof.bolt.Tally
function libraries.tally()
  return { total = 0, inside = 0, others = {} }
end

--- Moves a watch's samples by file into a tally.
---@param tally jitprof.bolt.Tally
---@param watch jitprof.bolt.Watch
---@return jitprof.bolt.Tally
function libraries.count(tally, watch)
  local inside, others = watch:take_files()
  tally.total, tally.inside = tally.total + inside, tally.inside + inside
  for mapped, count in pairs(others) do
    local path = mapped:gsub(" %(deleted%)$", "") -- as a library is once it has been swapped
    tally.total, tally.others[path] = tally.total + count, (tally.others[path] or 0) + count
  end
  return tally
end

--- The settings for one of an app's libraries.
---@param app jitprof.bolt.AppConfig
---@param path string
---@return jitprof.bolt.AppConfig
function libraries.settings(app, path)
  local settings = {}
  for key, value in pairs(app) do
    settings[key] = value
  end
  settings.name, settings.path, settings.program = select(2, files.split(path)), path, app.path
  settings.default_profile, settings.libraries = nil, false
  return settings
end

--- Notes in a library's state that it is rolled back together with this program.
---@param kept jitprof.bolt.Store
---@param program string
function libraries.tie(kept, program)
  local programs = kept:state().notes.programs or {}
  programs[program] = true
  kept:note { programs = programs }
end

--- The states of the libraries that were tied to a program.
---@param state_dir string
---@param program string
---@return jitprof.bolt.State[]
function libraries.tied_to(state_dir, program)
  local found = {}
  for _, state in ipairs((store.list(state_dir))) do
    if (state.notes.programs or {})[program] then
      table.insert(found, state)
    end
  end
  return found
end

--- Whether the user asked for this library.
---@param app jitprof.bolt.AppConfig
---@param path string
---@return boolean
function libraries.is_named(app, path)
  for _, named in ipairs(app.libraries or {}) do
    if named == path then
      return true
    end
  end
  return false
end

--- Why the settings do not let this library be optimised for this app, or nil if they do.
---@param app jitprof.bolt.AppConfig
---@param path string
---@return string? cause
---@return string? remedy
function libraries.objection(app, path)
  if app.libraries == false then
    return "libraries are turned off", "Take `none` out of --libraries or LIBRARIES."
  end
  local doubt = not libraries.is_named(app, path) and ownership.doubt(path, app.path)
  if doubt then
    return "other programs may load it, as " .. doubt, NAME_IT
  end
end

---@param app jitprof.bolt.AppConfig
---@param share jitprof.bolt.Share
---@param state_dir string
---@return string? cause
---@return string? remedy
local function judge(app, share, state_dir)
  if share.path == NO_FILE then
    return "BOLT can optimise only code that comes from a file"
  end
  local cause, remedy = libraries.objection(app, share.path)
  local obstacle, failure =
    errors.attempt(readiness.obstacle, libraries.settings(app, share.path), state_dir)
  obstacle = obstacle or failure
  if errors.is(obstacle, "not-elf") then
    return obstacle.message
  elseif obstacle then
    local both = obstacle.remedy
    if both and remedy then -- Both apply most often to a system library.
      local form = "If this is a system library such as libc, there is nothing to do. "
        .. "If you build it yourself: %s %s"
      both = form:format(both, remedy)
    end
    return obstacle.message:gsub(share.path:gsub("%p", "%%%0"), "it"), both
  elseif cause then
    return cause, remedy
  elseif share.percent < HOT and not libraries.is_named(app, share.path) then
    return ("it has under %d%% of the samples"):format(HOT), NAME_IT
  elseif not start_check.can_substitute(share.path) then
    return "testing an optimised library needs a mount, which jitprof may not make here",
      "Run jitprof as root with CAP_SYS_ADMIN, or link the library into the program."
  end
end

--- Decides on each file that has a share of the samples, or is named.
---@param app jitprof.bolt.AppConfig
---@param tally jitprof.bolt.Tally
---@param state_dir string
---@return jitprof.bolt.Reach
function libraries.survey(app, tally, state_dir)
  local is_enough = tally.total >= FEWEST_SAMPLES
  local counts, reached = {}, tally.inside
  local function percent(count)
    return is_enough and math.floor(count / tally.total * 100 + 0.5) or 0
  end
  for _, path in ipairs(app.libraries or {}) do
    counts[path] = tally.others[path] or 0
  end
  for path, count in pairs(tally.others) do
    if percent(count) >= LISTED then
      counts[path] = count
    end
  end
  counts[app.path] = nil
  local reach = { files = json.array() }
  for path, count in pairs(counts) do
    local share = { path = path, percent = percent(count) }
    share.cause, share.remedy = judge(app, share, state_dir)
    if not share.cause then
      reached = reached + count
    end
    table.insert(reach.files, share)
  end
  table.sort(reach.files, function(one, other)
    if one.percent ~= other.percent then
      return one.percent > other.percent
    end
    return one.path < other.path
  end)
  if is_enough then
    reach.program_percent = percent(tally.inside)
    reach.out_of_reach_percent = percent(tally.total - reached)
  end
  return reach
end

--- What is out of reach, as warnings: the whole share, and then each file.
---@param name string The app's.
---@param reach jitprof.bolt.Reach
---@return jitprof.Error[]
function libraries.warnings(name, reach)
  local warnings, is_measured = {}, reach.out_of_reach_percent ~= nil
  for _, share in ipairs(reach.files) do
    if share.cause then
      local place = share.path == NO_FILE and "generated code or the vDSO" or share.path
      local what
      if is_measured then
        what = ("%d%% is in %s, which will not be optimised"):format(share.percent, place)
      else
        what = place .. " will not be optimised"
      end
      local message = text.printable(("%s: %s: %s"):format(name, what, share.cause))
      table.insert(warnings, errors.new("out-of-reach", message, share.remedy))
    end
  end
  if warnings[1] and is_measured then
    local message = "%s: %d%% of the samples are in code that BOLT will not optimise, "
      .. "so that part cannot get faster"
    message = text.printable(message:format(name, reach.out_of_reach_percent))
    table.insert(warnings, 1, errors.new("out-of-reach", message))
  end
  return warnings
end

--- Samples the processes that run the program now, if there are any.
---@param path string
---@return jitprof.bolt.Tally
local function sample_briefly(path)
  local watch <close> = collector.watch(path)
  local tally = libraries.tally()
  task.poll(CHECK_SECONDS, 0.1, function()
    return libraries.count(tally, watch).total >= CHECK_SAMPLES or watch:process_count() == 0
  end)
  return tally
end

--- The shares that the last run noted, as a tally of 10,000 samples.
---@param state? jitprof.bolt.State
---@return jitprof.bolt.Tally?
local function noted_tally(state)
  local reach = state and state.notes.reach
  if not reach then
    return nil
  end
  local tally = { total = 10000, inside = reach.program_percent * 100, others = {} }
  for _, share in ipairs(reach.files) do
    tally.others[share.path] = share.percent * 100
  end
  return tally
end

--- The warnings of `check`: from the program as it runs now, or else from its last samples.
---@param app jitprof.bolt.AppConfig
---@param state_dir string
---@return jitprof.Error[]
function libraries.check(app, state_dir)
  local tally = errors.attempt(sample_briefly, app.path)
  if not tally or tally.total < FEWEST_SAMPLES then
    tally = noted_tally(store.peek(state_dir, app.path))
  end
  if not tally then
    local remark = "%s: run this check while the program is busy, "
      .. "to see how much of its time is in libraries that will not be optimised"
    jp.say(remark:format(app.name))
  end
  return libraries.warnings(app.name, libraries.survey(app, tally or libraries.tally(), state_dir))
end

return libraries
