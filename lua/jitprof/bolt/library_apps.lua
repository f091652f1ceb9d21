-- The libraries of one app of the service. Each is an app too, with a task of its own.
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local libraries = require "jitprof.bolt.libraries"
local log = require "jitprof.bolt.log"
local store = require "jitprof.bolt.store"
local task = require "jitprof.task"

local library_apps = {}

-- The shares are worked out again once the samples have grown by this factor.
local GROWTH = 1.25

---@alias jitprof.bolt.Opener fun(settings: jitprof.bolt.AppConfig): jitprof.bolt.App

---@class jitprof.bolt.LibraryApps
---@field tally jitprof.bolt.Tally of the program's processes
---@field private state_dir string
---@field private open jitprof.bolt.Opener
---@field private running table<string, jitprof.bolt.Running> by path
---@field private next_survey number in samples
---@field private said table<string, boolean>
local LibraryApps = {}
LibraryApps.__index = LibraryApps

---@param state_dir string
---@param open jitprof.bolt.Opener
---@return jitprof.bolt.LibraryApps
function library_apps.new(state_dir, open)
  return setmetatable({ state_dir = state_dir, open = open, running = {} }, LibraryApps)
end

---@private
---@param key string
---@return boolean
function LibraryApps:is_news(key)
  local is_new = not self.said[key]
  self.said[key] = true
  return is_new
end

---Starts to look after a library, or gives it new settings.
---@private
---@param app jitprof.bolt.AppConfig
---@param general jitprof.bolt.General
---@param path string
function LibraryApps:take(app, general, path)
  local settings = libraries.settings(app, path)
  local before, described = self.running[path], json.encode { settings, general }
  local opened, problem = before and before.app, nil
  if not before then
    opened, problem = errors.attempt(self.open, settings)
  elseif before.settings == described then
    return
  else
    before.task:close()
    opened:configure(settings, general)
  end
  if opened then
    self.running[path] =
      { app = opened, task = task.spawn(opened.run, opened), settings = described }
  elseif self:is_news(path) then
    log.error("%s: %s", settings.name, log.describe(problem))
  end
end

---@private
---@param path string
---@param keep boolean
function LibraryApps:let_go(path, keep)
  local running = self.running[path]
  self.running[path] = nil
  running.task:close()
  running.app:stop(keep)
end

---@param state_dir string
---@param path string
local function restore(state_dir, path)
  local kept <close> = store.open(state_dir, path)
  if kept:refresh() == "optimised" and kept:rollback() then
    log.info("%s: the original is back", path)
  end
end

---Begins anew, with the libraries of earlier runs. One that is no longer allowed is rolled back.
---@param app jitprof.bolt.AppConfig
---@param general jitprof.bolt.General
function LibraryApps:configure(app, general)
  self.tally, self.next_survey, self.said = libraries.tally(), 0, {}
  local known = {}
  for path in pairs(self.running) do
    known[path] = true
  end
  for _, state in ipairs(libraries.tied_to(self.state_dir, app.path)) do
    known[state.path] = true
  end
  for path in pairs(known) do
    local _, problem
    if not libraries.objection(app, path) then
      self:take(app, general, path)
    elseif self.running[path] then
      _, problem = errors.attempt(self.let_go, self, path, false)
    else
      _, problem = errors.attempt(restore, self.state_dir, path)
    end
    if problem then
      log.error("%s: %s", path, log.describe(problem))
    end
  end
end

---Takes the libraries that are named or have turned out hot, and notes what is out of reach.
---@param app jitprof.bolt.AppConfig
---@param general jitprof.bolt.General
---@param kept jitprof.bolt.Store the program's
function LibraryApps:look(app, general, kept)
  if self.tally.total < self.next_survey then
    return
  end
  self.next_survey = self.tally.total * GROWTH + 1
  local reach, has_news = libraries.survey(app, self.tally, self.state_dir), false
  for _, share in ipairs(reach.files) do
    if not share.cause then
      self:take(app, general, share.path)
    elseif self:is_news(share.path) then
      has_news = true
    end
  end
  if has_news then
    for _, warning in ipairs(libraries.warnings(app.name, reach)) do
      log.warn("%s", log.describe(warning))
    end
  end
  if reach.program_percent then
    kept:note { reach = reach }
  end
end

---Stops them all, and then raises the first failure.
---@param keep boolean
function LibraryApps:stop(keep)
  local first
  for path in pairs(self.running) do
    local _, problem = errors.try(self.let_go, self, path, keep)
    first = first or problem
  end
  if first then
    error(first, 0)
  end
end

return library_apps
