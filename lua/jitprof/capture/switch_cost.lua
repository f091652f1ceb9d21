-- The kernel records every context switch for a capture of waits, at 1 to 2 µs each. That cannot be
-- thinned, so the only way to spare a target that does little but switch is to stop early.
local console = require "jitprof.base.console"
local process = require "jitprof.process"
local scope = require "jitprof.capture.scope"

local switch_cost = {}

local COSTLY_RATE = 50000 -- switches a second on each busy core, which slow it by 5% or more
local WINDOW_SECONDS = 2

---Returns a function to call often. It gives the switches a second once they have been costly for
---a whole window. CPU time is read only while the switches are frequent.
---@param read_cpu_seconds fun(): number
---@return fun(seconds: number, switches: integer): number?
function switch_cost.meter(read_cpu_seconds)
  local began, switches_before, cpu_before = 0, 0, nil
  return function(seconds, switches)
    local length = seconds - began
    if length < WINDOW_SECONDS then
      return nil
    end
    local count = switches - switches_before
    local cpu = count >= COSTLY_RATE * length and read_cpu_seconds() or nil
    local is_costly = cpu and cpu_before and count >= COSTLY_RATE * (cpu - cpu_before)
    began, switches_before, cpu_before = seconds, switches, cpu
    return is_costly and count / length or nil
  end
end

---@param recorder jitprof.native.Recorder
---@return number
local function cpu_seconds(recorder)
  local processes = {}
  for pid in pairs(recorder:processes()) do
    processes[#processes + 1] = process.open(pid)
  end
  return scope.cpu_seconds(processes)
end

---Returns a function to call often, which says whether sampling must end. A capture whose length
---the user chose goes on, with a warning and a note.
---@param capture_folder jitprof.Folder
---@param plan jitprof.Plan
---@param recorder jitprof.native.Recorder
---@return fun(seconds: number, switches: integer): boolean
function switch_cost.guard(capture_folder, plan, recorder)
  local has_reported = false
  local measure = switch_cost.meter(function()
    return cpu_seconds(recorder)
  end)
  return function(seconds, switches)
    local rate = not has_reported and measure(seconds, switches)
    if not rate then
      return false
    end
    has_reported = true
    local cost = "the target makes %.0f context switches a second, and recording them slows it down"
    local finding = { code = "switches-costly", message = cost:format(rate) }
    if plan.has_default_duration then
      finding.message = "sampling ended early because " .. finding.message
      finding.remedy = "give -d to sample for longer at that cost"
      capture_folder:add_finding("reasons", finding)
      return true
    end
    console.say("warning: " .. finding.message .. "; Ctrl-C ends the capture")
    capture_folder:add_finding("notes", finding)
    return false
  end
end

return switch_cost
