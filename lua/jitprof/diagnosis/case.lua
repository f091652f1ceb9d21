-- What a rule is given: the parts of a profile, and the means to state a finding.
local commands = require "jitprof.diagnosis.commands"
local field = require "jitprof.report.field"
local kinds = require "jitprof.bundle.kinds"
local origin = require "jitprof.report.origin"
local portion = require "jitprof.diagnosis.portion"
local tables = require "jitprof.base.tables"

local case = {}

-- The least activity that a finding needs. A large share of almost nothing is not a problem.
local LEAST_CORES = 0.1
local LEAST_THREADS, LEAST_SECONDS = 0.25, 0.2
local LONGEST_NAME = 100

-- A pool's threads spin here for a moment, whenever they have run out of work.
local SPINNING = {
  "System.Threading.LowLevelLifoSemaphore.Wait*",
  "java.util.concurrent.ForkJoinPool.awaitWork",
  "runtime.findRunnable",
}

-- Collections and sorts call the application back, as a framework does. But their time belongs to
-- the method that calls them.
local COLLECTIONS = { "^java%.util%.%u", "^java%.util%.stream%.", "^System%.Linq%.", "[sS]ort" }
local LEAST_CALLED_BACK = 0.01

local FINDING_FIELDS =
  { code = "string", share = "number", message = "string", frames = "table", next = "string" }

---@class jitprof.Diagnosed
---@field code string
---@field share number
---@field message string
---@field frames string[] the application's method first, where one is to blame
---@field next string? a command

---@class jitprof.Case
---@field profile jitprof.Profile
---@field manifest table
---@field kind string
---@field findings jitprof.Diagnosed[] so far
---@field package of string what shares are of
---@field package is_filtered boolean
---@field package way jitprof.Way
---@field package whole integer the weight that shares are of
---@field package stacks_of fun(profile: jitprof.Profile): jitprof.native.Profile
---@field package parts table<string, jitprof.Profile> by the class of their waits
---@field package everything jitprof.Portion?
local Case = {}
Case.__index = Case

---@param profile jitprof.Profile
---@param is_filtered boolean
---@return string
local function describe_whole(profile, is_filtered)
  local what = "time in which threads had work to do"
  if profile.kind == "on-cpu" then
    what = "CPU time"
  elseif profile.kind == "alloc" then
    what = "allocated bytes"
  elseif profile.kind == "locks" then
    what = "waiting time"
  elseif profile.kind == "off-cpu" then
    what = "time in which threads were held up"
  elseif profile.kind ~= "wall" then
    what = ("%s events"):format(profile.event)
  end
  return (is_filtered and "of the selected " or "of the ") .. what
end

---@param profile jitprof.Profile
---@param source jitprof.Origin
---@param way jitprof.Way
---@param stacks_of fun(profile: jitprof.Profile): jitprof.native.Profile
---@return jitprof.Case
function case.of(profile, source, way, stacks_of)
  local whole = profile.weight
  if kinds.of(profile).is_interval then
    for _, row in ipairs(profile:group "wait") do
      if row.name == "idle" then
        whole = whole - row.weight
      end
    end
  end
  return setmetatable({
    profile = profile,
    manifest = origin.describe(source),
    kind = profile.kind,
    of = describe_whole(profile, source.filter ~= nil),
    is_filtered = source.filter ~= nil,
    findings = {},
    way = way,
    whole = whole,
    stacks_of = stacks_of,
    parts = {},
  }, Case)
end

function Case:__close()
  for _, part in pairs(self.parts) do
    part:close()
  end
end

---The waits of one class, such as "lock" or "socket".
---@param class string
---@param focus string[]? only those with one of these functions on their stack
---@return jitprof.Portion
function Case:waits(class, focus)
  self.parts[class] = self.parts[class] or self.profile:filter { wait = class }
  return portion.of(self.stacks_of(self.parts[class]):blame(focus or {}), self.whole)
end

---@class jitprof.WaitSite: jitprof.Portion
---@field is_own boolean its function is the application's
---@field lock string? the class of the lock, where that is known

---The waits of one class by the function that waits, as the table has them, heaviest first.
---@param class string
---@return jitprof.WaitSite[]
function Case:wait_sites(class)
  local is_own, sites = {}, {}
  for _, part in ipairs(self:waits(class):by "method") do
    is_own[part.name] = true
  end
  for _, row in ipairs(self.parts[class]:group "wait-site") do
    local sum = { activity = "application", samples = row.samples, weight = row.weight }
    local site = portion.of({ sum }, self.whole, row.name) --[[@as jitprof.WaitSite]]
    site.is_own, site.lock = is_own[row.name] == true, row.lock
    table.insert(sites, site)
  end
  return sites
end

---The samples; of a profile of waits, only those in which a thread ran.
---@param focus string[]? only those below one of these functions, charged to its callers
---@return jitprof.Portion
function Case:samples(focus)
  if self.everything and not focus then
    return self.everything
  end
  local found
  if kinds.of(self.profile).is_interval then
    found = self:waits("running", focus)
  else
    found = portion.of(self.stacks_of(self.profile):blame(focus or {}), self.whole)
  end
  if not focus then
    self.everything = found
  end
  return found
end

---The samples of one activity, such as "gc".
---@param activity string
---@return jitprof.Portion
function Case:activity(activity)
  return self:samples():where(function(row)
    return row.activity == activity
  end)
end

---The samples of threads that spin while they wait for work.
---@return jitprof.Portion
function Case:spinning()
  return self:samples(SPINNING)
end

---A number in the manifest, if it is there.
---@param ... string the keys that lead to it
---@return number?
function Case:figure(...)
  return field(self.manifest, "number", ...)
end

---A portion's weight for each second of the capture: cores, threads or bytes.
---@param part jitprof.Portion
---@return number
function Case:rate(part)
  local unit = self.profile.unit == "nanoseconds" and 1e9 or 1
  return part.weight / unit / math.max(self.profile.seconds, 0.001)
end

---The cores that this share of the samples would use if threads never had to wait for one.
---@param share number
---@return number? nil where the samples do not measure time
function Case:demand(share)
  if self.profile.unit ~= "nanoseconds" then
    return nil
  end
  local cores = share * self.whole / 1e9 / math.max(self.profile.seconds, 0.001)
  local held =
    math.max(self:figure("cpu", "queued_share") or 0, self:figure("cpu", "throttled_share") or 0)
  return cores / math.max(1 - held, 0.05)
end

---Whether samples have surely this share, and are worth a tenth of a core.
---@param part jitprof.Portion
---@param least number
---@return boolean
function Case:stands_out(part, least)
  return part:is_surely(least) and (self:demand(part.share) or math.huge) >= LEAST_CORES
end

---Whether waits have this share, and hold up a quarter of a thread. One long wait is enough.
---@param part jitprof.Portion
---@param least number
---@return boolean
function Case:holds_up(part, least)
  return part.share >= least
    and self:rate(part) >= LEAST_THREADS
    and part.weight / 1e9 >= LEAST_SECONDS
end

---The share that the findings so far blame on a function, for what it does on the CPU.
---@param name string
---@return number
function Case:explained(name)
  local share = 0
  for _, finding in ipairs(self.findings) do
    if finding.frames[1] == name then
      share = share + finding.share
    end
  end
  return share
end

---Whether a method only hands over to a framework, as `main` or a servlet's filter does. What it
---calls then comes back to other code of the application.
---@param site jitprof.Portion of one method
---@return boolean
function Case:hands_over(site)
  local callee = site:main("callee", 0.5)
  if not callee then
    return false
  end
  for _, pattern in ipairs(COLLECTIONS) do
    if callee.name:find(pattern) then
      return false
    end
  end
  local charged = self:samples():where(function(row)
    return row.callee and row.callee.name == callee.name and row.method.name == site.name
  end)
  for _, row in ipairs((self.parts.running or self.profile):callees(site.name)) do
    if row.name == callee.name then
      return row.weight - charged.weight >= LEAST_CALLED_BACK * row.weight
    end
  end
  return false
end

---The pids of the sampled processes that run this runtime, busiest first.
---@param runtime string
---@return integer[]
function Case:pids_of(runtime)
  local pids, is_shown = {}, {}
  for _, row in ipairs(self.profile:group "process") do
    is_shown[row.pid or 0] = true
  end
  for _, entry in ipairs(field(self.manifest, "table", "processes") or { self.manifest.target }) do
    local is_left_out = self.is_filtered and not is_shown[field(entry, "number", "pid")]
    if field(entry, "string", "runtime") == runtime and not is_left_out then
      table.insert(pids, field(entry, "number", "pid"))
    end
  end
  return pids
end

---@param name string
---@return string
local function without_parameters(name)
  return name:match "^([^%[].*%S)%b()[ %a%[%]:%d]*$" or name
end

---A function's name as a sentence has it: "Cart.parse" for "com.shop.Cart.parse(String)".
---@param name string
---@return string
function Case.short(_, name)
  local bare = without_parameters(name)
  if bare ~= name and not bare:find "[ /<]" then
    bare = bare:match "[^.]+%.+[^.]+$" or bare
  end
  if #bare > LONGEST_NAME then
    return bare:sub(1, LONGEST_NAME):gsub("[\xC0-\xFF][\x80-\xBF]*$", "") .. "…"
  end
  return bare
end

---Such as ", mostly from Cart.parse", with the frames for a finding. Empty if no method leads.
---@param part jitprof.Portion
---@param word string such as "from"
---@return string phrase
---@return string[] frames
function Case:blame(part, word)
  local first = part:main("method", 0.25)
  if not first then
    return "", {}
  end
  local fraction, amount = first.weight / part.weight, "partly "
  if fraction >= 0.9 then
    amount = ""
  elseif fraction >= 0.5 then
    amount = "mostly "
  end
  return (", %s%s %s"):format(amount, word, self:short(first.name)), { first.name }
end

---The command that captures the same target with another recipe, if the target is known.
---@param recipe string
---@param pid integer? only this process
---@return string?
function Case:run(recipe, pid)
  if self.manifest.range then
    local busiest = self.profile:group("process")[1]
    return commands.run_later(self.manifest, self.way, recipe, pid or busiest and busiest.pid)
  end
  return commands.run(self.manifest, self.way, recipe, pid)
end

---The command for another view of the same samples, such as `{ callers = name }`.
---@param view table<string, string?> `callers`, `callees`, `focus`, `thread`, `wait` or `by`
---@return string
function Case:report(view)
  local values = {}
  for flag, value in pairs(view) do
    values[flag] = without_parameters(value)
  end
  if not (view.callers or view.callees or view.focus) then
    values.by = view.by or "total"
  end
  return commands.report(self.way, values)
end

---The command that lists what uses the CPUs of the target's machine.
---@return string
function Case:ps()
  return commands.ps(self.manifest, self.way)
end

---Such as "58% of the CPU time".
---@param part jitprof.Portion
---@return string
function Case:share(part)
  return ("%.0f%% %s"):format(part.share * 100, self.of)
end

---States a finding.
---@param finding jitprof.Diagnosed
function Case:add(finding)
  local problem = tables.check_fields(finding, FINDING_FIELDS)
  if problem or not (finding.code and finding.share and finding.message) then
    error(problem or "a finding needs a code, a share and a message", 2)
  elseif not (finding.share >= 0) then -- luacheck: ignore 581 (NaN is neither)
    error("a finding's share cannot be negative", 2)
  end
  local frames = {}
  for index, name in ipairs(finding.frames or {}) do
    frames[index] = tostring(name)
  end
  table.insert(self.findings, {
    code = finding.code,
    share = math.min(finding.share, 1),
    message = finding.message,
    frames = frames,
    next = finding.next,
  })
end

return case
