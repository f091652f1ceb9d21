-- Go. Its reader in C needs only the program's file, so every recipe uses it.
local errors = require "jitprof.errors"
local field = require "jitprof.report.field"
local fs = require "jitprof.fs"
local native = require "jitprof.native.go"
local remedies = require "jitprof.bundle.remedies"

---@param process jitprof.Process
---@return string? built_by such as "go1.22.3"; nil unless it is a Go program
local function built_by(process)
  local file = fs.open_regular(process:directory() .. "/exe")
  return file and native.version(file)
end

---On the system stack, a goroutine's own stack is not the one that perf copies.
---@param manifest table
---@return string
local function how_to_get_goroutines(manifest)
  if field(manifest, "string", "sampling", "copier") ~= "perf" then
    return "capture for longer, as BPF cannot copy goroutines in a process's first moments"
  end
  local need =
    "only BPF can copy a goroutine's stack while its thread is in the garbage collector or in C"
  return remedies.how_to_get_copier(manifest, need)
end

---@type jitprof.Runtime
return {
  name = "go",
  unseen_waits = function()
    return "a goroutine that waits for a lock, a channel, a timer or the network"
  end,
  is_native = true,
  matches = built_by,
  options = { lines = { default = false, help = "add source lines to Go frames" } },

  version = function(process)
    return (built_by(process) or ""):match "go(%d[%w.]*)"
  end,

  mode = function()
    return "on"
  end,

  explain = function(problem)
    return errors.new(
      "frames-unread",
      "the Go frames of this program cannot be read: " .. problem,
      "build it with Go 1.13 to 1.26, or use its own net/http/pprof"
    )
  end,

  advise = function(code, how, cause)
    if code ~= "stacks-incomplete" then
      return nil
    elseif how.follows_frame_pointers then
      return "--unwind stack-copy"
    elseif cause == "[Go frames missing]" or cause == "[native frames missing]" then
      return how_to_get_goroutines(how.manifest)
    end
  end,
}
