-- The language runtimes that jitprof knows. Each has a folder here.
--
-- To add one:
--
--  1. Write its reader in C, by the checklist in core/runtime/runtime.h.
--  2. Make lua/jitprof/runtime/NAME/definition.lua, which returns a `jitprof.Runtime`. With `name`
--     and `matches` alone, `auto` has its reader attached to every process, and `ps` lists them.
--  3. Give it `check` for what can stand in the way, and `advise` for gaps in its profiles.
--  4. If Lua must fetch names from each process, give it `follow`. If that changes the process,
--     give it `undo` too.
--  5. Write recipes/NAME.lua, which samples with `runtimes = { NAME = options }`.
local embedded = require "jitprof.native.embedded"

local runtime = {}

---@class jitprof.Runtime
---@field name string the same in manifests, in its recipe and in its reader in C
---@field matches fun(process: jitprof.Process): any whether a process runs it
---@field version (fun(process: jitprof.Process): string?)?
---@field options table<string, jitprof.Option>? for its recipe, and for `auto`
---@field check (fun(process: jitprof.Process, options: table): jitprof.Error?)? only looks
---@field leftover (fun(process: jitprof.Process): jitprof.Error?)? of an earlier capture
---@field is_fallback boolean? it is asked only about processes that run no other
---@field is_native boolean? its processes are listed and followed as native ones are
---@field settings table<string, string>? the types of its own fields of SampleSettings
---@field mode (fun(settings: jitprof.SampleSettings, options: table?, waits: table?): string?)?
---@field unseen_waits (fun(version: string?): string?)? what can wait without a thread
---@field follow jitprof.FollowRuntime?
---@field ask_for_names jitprof.FollowRuntime? has the process list its code, if a recipe asks
---@field explain (fun(problem: string): jitprof.Error)? why its reader could not attach
---@field allocator {explain: function, try: function}? for a runtime whose allocator is probed
---@field undo table<string, jitprof.UndoVerb>?
---@field traces jitprof.TraceFormat?
---@field causes string[]? codes of its findings that say why code has no names
---@field advise (fun(code: string, how: jitprof.HowTaken, cause: string?): string?)?

---Runs as a task for each process of the runtime, and sampling waits until it calls `sampled`. That
---returns true once sampling or the process has ended, or false after `seconds`.
---@nodoc
---@alias jitprof.FollowRuntime
---| fun(capture: jitprof.Capture, process: jitprof.Process, options: table, sampled: function)

---A kind of file that a runtime writes its names to, and that can only be read whole.
---@nodoc
---@class jitprof.TraceFormat
---@field format string
---@field redact function takes out of a capture's files what a bundle must not keep
---@field load function adds a capture's files to a table of names
---@field load_foreign function does so for files that came with a perf.data

---@type jitprof.Runtime[]?
local defined

---Every runtime.
---@return jitprof.Runtime[]
function runtime.all()
  if not defined then
    defined = {}
    for _, path in ipairs(embedded.list "lua/jitprof/runtime/") do
      local folder = path:match "([^/]+)/definition%.lua$"
      if folder then
        table.insert(defined, (require("jitprof.runtime." .. folder .. ".definition")))
      end
    end
  end
  return defined
end

---The runtime of this name, if there is one.
---@param name string?
---@return jitprof.Runtime?
function runtime.named(name)
  for _, each in ipairs(runtime.all()) do
    if each.name == name then
      return each
    end
  end
end

---The runtimes that a process runs just now. A native one has none.
---@param process jitprof.Process
---@return jitprof.Runtime[]
function runtime.of(process)
  local found = {}
  for _, each in ipairs(runtime.all()) do
    if not each.is_fallback and each.matches(process) then
      table.insert(found, each)
    end
  end
  if found[1] then
    return found
  end
  for _, each in ipairs(runtime.all()) do
    if each.is_fallback and each.matches(process) then
      table.insert(found, each)
    end
  end
  return found
end

---The formats of traces, by name.
---@private
---@return table<string, jitprof.TraceFormat>
function runtime.trace_formats()
  local formats = {}
  for _, each in ipairs(runtime.all()) do
    if each.traces then
      formats[each.traces.format] = each.traces
    end
  end
  return formats
end

return runtime
