-- --status and --rollback, which go by the state on disk alone.
local columns = require "jitprof.report.columns"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local jp = require "jitprof"
local json = require "jitprof.json"
local libraries = require "jitprof.bolt.libraries"
local log = require "jitprof.bolt.log"
local store = require "jitprof.bolt.store"
local tables = require "jitprof.base.tables"
local text = require "jitprof.text"

local status = {}

---@param state jitprof.bolt.State
---@return string
local function state_name(state)
  if state.changed then
    return "changed"
  elseif state.active then
    return "optimised"
  elseif state.notes.crashed then
    return "crashed"
  elseif state.notes.due then
    return "due"
  elseif state.generation > 0 then
    return "rolled-back"
  end
  return "original"
end

---@param state jitprof.bolt.State
---@return table
local function describe(state)
  local notes = state.notes
  return {
    name = notes.name or state.path:match "[^/]*$",
    path = state.path,
    state = state_name(state),
    generation = state.generation,
    gain = notes.gain or json.null,
    original_sha256 = state.original_sha256 or json.null,
    originals = json.array(state.originals),
    rows = notes.rows or json.null,
    samples = notes.samples or json.null,
    threshold = notes.threshold or json.null,
    programs = json.array(tables.sorted_keys(notes.programs or {})),
    reach = notes.reach or json.null,
    levelled_off = notes.levelled_off or false,
    profile = notes.profile or json.null,
    problem = notes.problem or json.null,
  }
end

---@param state_dir string
---@return table[] apps
---@return integer status 1 if some state could not be read
local function list(state_dir)
  local apps, states, unreadable = json.array(), store.list(state_dir)
  for _, problem in ipairs(unreadable) do
    jp.say(log.describe(problem))
  end
  for index, state in ipairs(states) do
    apps[index] = describe(state)
  end
  table.sort(apps, function(one, other)
    return one.path < other.path
  end)
  return apps, #unreadable > 0 and 1 or 0
end

---@param apps table[]
local function print_table(apps)
  local rows, remarks = { { "APP", "STATE", "GENERATION", "GAIN", "ROWS", "PATH" } }, {}
  for _, app in ipairs(apps) do
    local progress
    if app.threshold == json.null then
      progress = "-"
    else
      progress = ("%d of %d"):format(app.rows, app.threshold)
    end
    local gain = app.gain == json.null and "-" or ("%.1f%%"):format(app.gain.percent)
    table.insert(rows, { app.name, app.state, tostring(app.generation), gain, progress, app.path })
    if app.levelled_off then
      local remark = "%s: the profile has levelled off below the rows needed to run BOLT; "
        .. "set COLLECTOR_DUMP_DATA_THRESHOLD to %d"
      table.insert(remarks, remark:format(app.name, app.rows))
    end
    if app.programs[1] then
      table.insert(remarks, app.name .. ": a library of " .. table.concat(app.programs, " and "))
    end
    if app.reach ~= json.null then
      for _, warning in ipairs(libraries.warnings(app.name, app.reach)) do
        table.insert(remarks, log.describe(warning))
      end
    end
    for _, path in ipairs(app.originals) do
      if
        app.original_sha256 == json.null or not app.original_sha256:find("^" .. path:match "%x+$")
      then
        table.insert(
          remarks,
          ("%s: an earlier version's original is kept as %s"):format(app.name, path)
        )
      end
    end
    if app.problem ~= json.null then
      table.insert(remarks, app.name .. ": " .. log.describe(app.problem))
    end
  end
  jp.print(columns.format(rows, { [3] = true, [4] = true, [5] = true }))
  for _, remark in ipairs(remarks) do
    jp.print(text.printable(remark) .. "\n")
  end
end

---@param state_dir string
---@param as_json boolean
---@return integer status
function status.print(state_dir, as_json)
  local apps, exit = list(state_dir)
  if as_json then
    jp.print(json.encode({ apps = apps }, { pretty = true }) .. "\n")
  elseif #apps > 0 then
    print_table(apps)
  elseif exit == 0 then
    jp.say("no binary is known in " .. state_dir)
  end
  return exit
end

---@param state_dir string
---@param path string
---@return string outcome
local function restore(state_dir, path)
  local kept <close> = store.open(state_dir, path)
  local found = kept:refresh()
  local restored, changed = kept:rollback()
  local state = kept:state()
  if changed then
    return "the original is back; the result had been changed, and is kept as " .. changed
  elseif restored then
    return "the original is back"
  elseif
    found == "original"
    and #state.originals == 1
    and fs.sha256(state.originals[1]) == state.original_sha256
  then
    return "it is not optimised"
  elseif state.originals[1] and (found ~= "original" or state.generation == 0) then
    local what = found == "missing" and "it is gone"
      or "jitprof did not make this file, and leaves it alone"
    return ("%s; originals are kept as %s"):format(what, table.concat(state.originals, ", "))
  end
  return "it is not optimised"
end

---@param state_dir string
---@param wanted string? an app's name or path
---@return integer status
function status.rollback(state_dir, wanted)
  local chosen, names, apps, exit = {}, {}, list(state_dir)
  for index, app in ipairs(apps) do
    names[index] = app.name
    if not wanted or app.name == wanted or app.path == (fs.realpath(wanted) or wanted) then
      table.insert(chosen, app.path)
    end
  end
  if wanted and #chosen == 0 then
    local remedy = "check --state-dir"
    if #names > 0 then
      remedy = "the apps are " .. table.concat(names, ", ")
    end
    errors.refuse("no-such-app", ('"%s" is not known in %s'):format(wanted, state_dir), remedy)
  elseif wanted and #chosen > 1 then
    errors.usage(
      "ambiguous-app",
      ('several apps are called "%s"'):format(wanted),
      "give the path: " .. table.concat(chosen, " or ")
    )
  elseif #chosen == 0 and exit == 0 then
    jp.say("no binary is known in " .. state_dir)
  end
  if wanted then
    for _, library in ipairs(libraries.tied_to(state_dir, chosen[1])) do
      table.insert(chosen, library.path)
    end
  end
  for _, path in ipairs(chosen) do
    local outcome, problem = errors.attempt(restore, state_dir, path)
    jp.say(path .. ": " .. (outcome or log.describe(problem)))
    if problem then
      exit = problem.status or 1
    end
  end
  return exit
end

return status
