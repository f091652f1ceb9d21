-- Takes one detailed capture in a jitprof of its own, whose crash or memory harms nothing else.
local command = require "jitprof.command"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local handle = require "jitprof.base.handle"
local node = require "jitprof.node"
local task = require "jitprof.task"

local detail = {}

detail.HIGHEST_FREQUENCY = 100000

local SELF = "/proc/self/exe"
local SEALING_SECONDS = 120 -- after that it is taken to be stuck
local STOPPING_SECONDS = 10 -- a pod has 30 s between SIGTERM and SIGKILL
local LEAST_FREQUENCY = 199
local BOUNDS = { "--max-rate=5000", "--max-size=64M", "--ring-memory=32M" }

---@param options table
---@return integer
function detail.frequency(options)
  local doubled = math.min(2 * options.frequency, detail.HIGHEST_FREQUENCY)
  return options.trigger_frequency or math.max(LEAST_FREQUENCY, doubled)
end

---The command for a detailed capture. It runs `every-runtime`, which only reads from outside,
---because `auto` could pick a site's recipe that attaches.
---@param target_flag string
---@param reason string
---@param folder string
---@param options table
---@return string[]
local function command_line(target_flag, reason, folder, options)
  local words = { SELF, "run", "every-runtime", target_flag, table.unpack(BOUNDS) }
  local function add(flag, value)
    if value then
      table.insert(words, ("%s=%s"):format(flag, value))
    end
  end
  add("--output", folder)
  add("--duration", options.trigger_duration)
  add("--frequency", detail.frequency(options))
  add("--copier", options.copier)
  add("--host-root", node.settings().host_root)
  add("--runtime-root", node.settings().runtime_root)
  add("--label", "trigger=" .. reason)
  for _, label in ipairs(options.label) do
    if not label:find "^trigger=" then
      add("--label", label)
    end
  end
  for _, path in ipairs(options.debug_dir) do
    add("--debug-dir", path)
  end
  return words
end

---If the caller is cancelled, the capture ends early and is still sealed.
---@param target_flag string such as "--pod=shop/checkout"
---@param reason string
---@param folder string
---@param options table the recipe's
---@return string? problem
function detail.capture(target_flag, reason, folder, options)
  local child <close> = command.spawn(
    command_line(target_flag, reason, folder, options),
    { tied = true, stdin = "null", stdout = "null", stderr = "pipe" }
  )
  -- Where the two share a memory limit, the kernel is to kill this one.
  errors.attempt(fs.append, ("/proc/%d/oom_score_adj"):format(child.pid), "1000")
  local _ <close> = handle.on_close(function()
    child:signal "TERM"
    pcall(task.shield, STOPPING_SECONDS, child.wait, child)
    child:signal "KILL"
    pcall(task.shield, 1, child.wait, child)
  end)
  local said <close> = task.spawn(child.stderr.read_all, child.stderr, nil, math.huge)
  local exit = child:wait(options.trigger_duration + SEALING_SECONDS)
  if not exit then
    return "it did not end"
  elseif exit.signal then
    return "it was ended by signal " .. exit.signal
  elseif exit.code ~= 0 then
    local message = ("\n" .. said:wait()):match ".*\njitprof: ([^\n]+)"
    return message or ("its status was %d"):format(exit.code)
  end
end

return detail
