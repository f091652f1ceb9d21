-- One app of the service: collects its samples, exports its profile and decides when to optimise.
local attempt = require "jitprof.bolt.attempt"
local binary = require "jitprof.bolt.binary"
local config = require "jitprof.bolt.config"
local errors = require "jitprof.errors"
local exported = require "jitprof.bolt.exported"
local following = require "jitprof.bolt.following"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local libraries = require "jitprof.bolt.libraries"
local library_apps = require "jitprof.bolt.library_apps"
local log = require "jitprof.bolt.log"
local losses = require "jitprof.bolt.losses"
local optimiser = require "jitprof.bolt.optimiser"
local samples = require "jitprof.bolt.samples"
local store = require "jitprof.bolt.store"
local task = require "jitprof.task"

local app = {}

local MILLISECOND = 1000000
-- Rows grow about as the square root of samples. They have levelled off once there are this many
-- samples a row and the threshold is still more than a quarter away.
local LEVELLED_DENSITY, LEVELLED_SHORT = 15, 0.75
-- How many checks to skip after a failure that may pass. The pause doubles with each failure.
local FIRST_PAUSE, LONGEST_PAUSE = 60, 60 << 10
local FIRST_ABORT_PAUSE = 3600

---@class jitprof.bolt.App
---@field settings jitprof.bolt.AppConfig
---@field package general jitprof.bolt.General
---@field private steps jitprof.bolt.Steps
---@field package store jitprof.bolt.Store
---@field private following jitprof.bolt.Following
---@field package libraries jitprof.bolt.LibraryApps? nil for a library
---@field private pending jitprof.BoltSamples not yet exported
---@field private pending_since integer?
---@field private collected jitprof.BoltSamples all that were exported
---@field private collected_at integer
---@field private profile jitprof.bolt.Profile?
---@field private due jitprof.bolt.Attempt?
---@field private pause integer checks that were to be sat out after the last attempt
---@field private pause_left integer
---@field private abort_pause integer checks that the original was to run for after the last abort
---@field private until_next_chance (fun(): number)?
---@field private crash {pid: integer, signal: string|integer}? until it has been dealt with
---@field private obstacle jitprof.Error?
---@field private is_set_up boolean
---@field private said table<string, string> the last of each kind of message
local App = {}
App.__index = App

---@param settings jitprof.bolt.AppConfig
---@param general jitprof.bolt.General
---@param state_dir string
---@param steps jitprof.bolt.Steps
---@return jitprof.bolt.App
function app.open(settings, general, state_dir, steps)
  local self = setmetatable({ steps = steps, pending = samples.new(), said = {} }, App)
  self.store = store.open(state_dir, settings.path)
  if not settings.program then
    self.libraries = library_apps.new(state_dir, function(library)
      return app.open(library, self.general, state_dir, steps)
    end)
  end
  self:configure(settings, general)
  return self
end

---Applies new settings. Samples that have not been exported yet are kept.
---@param settings jitprof.bolt.AppConfig
---@param general jitprof.bolt.General
function App:configure(settings, general)
  if self.following then
    self:collect()
    self.following:close()
  end
  self.settings, self.general, self.is_set_up, self.said = settings, general, false, {}
  self.following, self.collected_at = following.new(settings, general.frequency), task.now()
  self.pause, self.pause_left, self.abort_pause, self.until_next_chance = 0, 0, 0, nil
  if self.libraries then
    self.libraries:configure(settings, general)
  end
end

---@private
---@param kind string
---@param value string
---@return boolean
function App:is_news(kind, value)
  local is_new = self.said[kind] ~= value
  self.said[kind] = value
  return is_new
end

---@private
---@param problem any
function App:complain(problem)
  if self:is_news("problem", log.describe(problem)) then
    local noted = errors.is(problem) and problem or errors.new("failed", tostring(problem))
    attempt.note_problem(self.store, noted)
    log.error("%s: %s", self.settings.name, log.describe(problem))
  end
end

---Returns a hook that follows a result before it is swapped in, to catch a crash of its first run.
---@private
---@return fun(staged: string)
function App:follower_of_results()
  return function(staged)
    self.following:include_current(self.store, true, staged)
  end
end

---@private
function App:plan_attempt()
  if not self.profile then
    self.due = nil
    return
  end
  local hooks = { before_swap = self:follower_of_results() }
  local planned = attempt.new(self.store, self.settings, self.profile, hooks)
  local is_worth_it = not self.store:state().notes.crashed
    and attempt.is_new(planned, self.general.repeats)
    and not attempt.earlier_failure(planned)
  self.due = is_worth_it and planned or nil
end

---Swaps an earlier result back in. It is checked again, since today's checks may be stricter.
---@private
function App:reactivate()
  local candidate, settings = self.store:candidate(), self.settings
  if not candidate or self.store:state().active then
    return
  end
  local has_run = (settings.verify_command or settings.benchmark_command) ~= nil
  local flaw = attempt.flaw(self.store, settings, candidate, has_run)
  if flaw then
    self.store:note { built_by = false }
    return self:complain(flaw)
  end
  self.following:include_current(self.store, false)
  self.store:activate(self:follower_of_results())
  self.store:note { problem = false }
  log.info("%s: generation %d is active again", settings.name, self.store:state().generation)
end

---Takes stock of a binary that the service has not seen before.
---@private
function App:set_up()
  local name, path = self.settings.name, config.profile_path(self.general, self.settings)
  self.obstacle = nil
  if self.settings.program then
    libraries.tie(self.store, self.settings.program)
  end
  if not self.store:state().active then
    self.obstacle = binary.obstacle(self.settings.path)
      or losses.foreseen(self.settings.path, self.settings)
  end
  if self.obstacle then
    self.is_set_up, self.due = true, nil
    return self:complain(self.obstacle)
  end
  optimiser.find(self.settings.bolt_dir)
  self.store:original()
  local sha256 = assert(self.store:state().original_sha256)
  local moved_to = exported.make_way(path, sha256)
  if moved_to then
    log.warn(
      "%s: the profile %s is not known to be of this binary, so it was moved to %s",
      name,
      path,
      moved_to
    )
  end
  local earlier = exported.load(path, sha256)
  local default = self.settings.default_profile
  self.collected = earlier or samples.new()
  self.profile = earlier and attempt.profile(path, earlier)
  if not self.profile then
    self.profile = default and attempt.profile(default)
  end
  self:reactivate()
  self:plan_attempt()
  self.following:set_sampling(self:wants_samples())
  self.following:include_current(self.store, self.store:state().active)
  self.is_set_up = true
  log.info("%s: following %s", name, self.settings.path)
end

---@private
function App:collect()
  local now = task.now()
  if self.pending_since and now - self.pending_since > self.general.aging_ms * MILLISECOND then
    log.info(
      "%s: dropping %d samples, as they have aged past COLLECTOR_DATA_AGING_TIME",
      self.settings.name,
      self.pending:total()
    )
    self.pending, self.pending_since = samples.new(), nil
  end
  self.collected_at = now
  local placed = self.following:collect(self.pending, self.libraries and self.libraries.tally)
  if placed > 0 then
    self.pending_since = self.pending_since or now
    log.debug(
      "%s: collected %d samples, %d rows of %d",
      self.settings.name,
      placed,
      self.pending:rows(),
      self.settings.threshold
    )
  end
end

---Adds the pending samples to those exported earlier, as BOLT does better with a denser profile.
---@private
function App:export()
  local path = config.profile_path(self.general, self.settings)
  self.collected:merge(self.pending)
  self.pending, self.pending_since = samples.new(), nil
  fs.make_directory(self.general.profile_dir)
  exported.save(path, self.collected, (assert(self.store:state().original_sha256)))
  log.info("%s: exported %d rows to %s", self.settings.name, self.collected:rows(), path)
  self.profile = attempt.profile(path, self.collected)
  self:plan_attempt()
end

---An abort is as likely to come from a watchdog, a failed assertion or a lack of memory as from
---BOLT. So the result gets another chance, after a pause that doubles each time.
---@private
---@param what string
function App:undo_an_abort(what)
  self.abort_pause = math.max(self.abort_pause * 2, FIRST_ABORT_PAUSE)
  local seconds = self.abort_pause * (self.general.check_period_ms / 1000)
  self.until_next_chance = task.countdown(seconds)
  local remedy = ("it is tried again in %g s, or when the service restarts"):format(seconds)
  self:complain(errors.new("optimised-crashed", what .. ", and was rolled back", remedy))
end

---Rolls back after a crash. The rollback comes before any write that could fail, and a failed write
---is tried again at the next look.
---@private
function App:undo_a_crash()
  local crash = self.following:take_crash()
  if crash and (not self.crash or self.crash.signal == "ABRT") then
    self.crash = crash
  end
  if not self.crash then
    return
  end
  local state, signal = self.store:state(), self.crash.signal
  local what = ("the optimised binary crashed (pid %d, signal %s)"):format(self.crash.pid, signal)
  if state.changed then
    self:undo_a_change(what)
  elseif signal == "ABRT" then
    if self.store:rollback() then
      self:undo_an_abort(what)
    end
  elseif not state.notes.crashed or state.active then
    local message = what .. ", and was rolled back for good"
    self.due = nil
    self.store:reject(message)
    self.store:note { crashed = true }
    self:complain(
      errors.new(
        "optimised-crashed",
        message,
        "jitprof will try again when a new build is installed"
      )
    )
  end
  self.crash = nil
end

---@private
---@param why string
function App:undo_a_change(why)
  local restored, changed = self.store:rollback()
  if restored then
    -- Discard further crashes of the changed file, so that they do not count against our own
    -- result.
    self.following:take_crash()
    local message = "%s, after something had changed it; the original is back"
    local remedy = ("never strip an optimised binary; that file is kept as %s"):format(changed)
    self:complain(errors.new("result-changed", message:format(why), remedy))
  end
end

---Handles a result that someone has changed. It stays in place for as long as it can start.
---@private
function App:mind_a_change()
  local sha256, path = assert(self.store:state().changed), self.settings.path
  self.following:set_sampling(false)
  if self:is_news("changed", sha256) then -- it may still be being written
    return
  end
  self.following:include_current(self.store, true)
  if self:is_news("checked", sha256) then
    self:complain(store.changed_error(path))
    local flaw = attempt.start_flaw(self.store, self.settings, path)
    if flaw and flaw.code == "cannot-start" then
      self.said.checked = nil
      self:undo_a_change(flaw.message)
    end
  end
end

---@private
---@return boolean
function App:wants_samples()
  local state = self.store:state()
  local is_finished = state.notes.crashed or state.generation > 0 and not self.general.repeats
  return not is_finished
    and (self.general.sample_always or (self.following.load or 0) > self.general.high_load)
end

---@private
---@return boolean
function App:may_optimise()
  local load = self.following.load
  return (not self.general.when_exited or self.following:process_count() == 0)
    and (not self.general.when_idle or load ~= nil and load < self.general.high_load)
end

---Writes only what has changed, so that an idle service leaves the disk alone.
---@private
function App:note_progress()
  local rows, total, threshold = self.pending:rows(), self.pending:total(), self.settings.threshold
  local progress = {
    name = self.settings.name,
    threshold = threshold,
    rows = rows,
    samples = total,
    levelled_off = total > rows * LEVELLED_DENSITY and rows < threshold * LEVELLED_SHORT,
    due = self.due ~= nil,
    profile = self.profile and self.profile.path or false,
  }
  if self:is_news("progress", json.encode(progress)) then
    self.store:note(progress)
  end
  if progress.levelled_off and self:is_news("levelled", "off") then
    log.warn(
      "%s: the profile has levelled off at %d rows, and needs %d before BOLT runs; "
        .. "lower COLLECTOR_DUMP_DATA_THRESHOLD",
      progress.name,
      rows,
      threshold
    )
  end
end

---@private
---@param planned jitprof.bolt.Attempt
function App:optimise(planned)
  self.due = nil
  local problem = attempt.make(planned, self.steps)
  if problem then
    self:complain(problem)
  end
  if problem and attempt.may_pass(problem) then
    self.due, self.pause = planned, math.min(math.max(self.pause * 2, FIRST_PAUSE), LONGEST_PAUSE)
    local seconds = self.pause * self.general.check_period_ms / 1000
    log.info("%s: trying again in %g s at the earliest", self.settings.name, seconds)
  else
    self.pause = 0
  end
  self.pause_left = self.pause
end

---@private
function App:mind_libraries()
  if self.libraries then
    self.libraries:look(self.settings, self.general, self.store)
  end
end

---@private
---@param may_check boolean whether TUNER_CHECK_PERIOD has passed
function App:look(may_check)
  local original, found = self.store:state().original_sha256, self.store:refresh()
  if found == "missing" then
    return
  elseif original ~= self.store:state().original_sha256 then
    log.info("%s: a new binary was installed; starting afresh", self.settings.name)
    self:configure(self.settings, self.general)
    self.pending, self.pending_since, self.crash = samples.new(), nil, nil
  end
  self:undo_a_crash()
  if self.store:state().changed then
    return self:mind_a_change()
  elseif not self.is_set_up then
    self:set_up()
  end
  if self.obstacle then
    self:mind_libraries()
    return self:note_progress()
  end

  self.following:measure_load()
  self.following:set_sampling(self:wants_samples())
  self.following:include_current(self.store, self.store:state().active)
  if task.now() - self.collected_at >= self.general.sampling_period_ms * MILLISECOND then
    self:collect()
  end
  self:mind_libraries()
  if self.pending:rows() >= math.max(self.settings.threshold, 1) then
    self:export()
  end
  self:note_progress()
  if self.until_next_chance then
    if self.until_next_chance() <= 0 then
      self.until_next_chance, self.is_set_up = nil, false
    end
  elseif may_check and self.pause_left > 0 then
    self.pause_left = self.pause_left - 1
  elseif may_check and self.due and self:may_optimise() then
    self:optimise(self.due)
    self:look(false)
  end
end

---Runs until its task is cancelled.
function App:run()
  local check_period = self.general.check_period_ms * MILLISECOND
  local next_check = task.now()
  while true do
    local may_check = task.now() >= next_check
    if may_check then
      next_check = task.now() + check_period
    end
    local _, problem = errors.try(self.look, self, may_check)
    if errors.interrupts(problem) then
      error(problem, 0)
    elseif problem then
      self:complain(problem)
    end
    -- Sleep for a second at most, so that a crash is rolled back soon even if the periods are long.
    local next_collection = self.collected_at + self.general.sampling_period_ms * MILLISECOND
    local wake = next_check
    if next_collection > task.now() then
      wake = math.min(next_check, next_collection)
    end
    task.sleep(math.min(math.max((wake - task.now()) / 1e9, 0.01), 1))
  end
end

---@param keep boolean leave the optimised binary in place
function App:stop(keep)
  local _ <close> = self.store
  local _ <close> = self.following
  local _, problem = errors.try(function()
    return self.libraries and self.libraries:stop(keep)
  end)
  errors.attempt(self.store.refresh, self.store)
  self:undo_a_crash()
  if self.store:state().changed then
    self:complain(store.changed_error(self.settings.path))
  elseif not keep and self.store:rollback() then
    log.info("%s: the original is back", self.settings.name)
  end
  errors.attempt(self.store.note, self.store, { rows = 0, samples = 0, levelled_off = false })
  if problem then
    error(problem, 0)
  end
end

return app
