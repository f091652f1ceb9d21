-- The commands that a diagnosis suggests, written so that they can be pasted.
local field = require "jitprof.report.field"
local fs = require "jitprof.fs"
local shell_words = require "jitprof.base.shell_words"

local commands = {}

-- The flags that name a target, and those that lead to its machine. A bundle keeps both.
local TARGET = { "pid", "pod", "container", "cgroup", "all", "children", "app" }
local ROUTE = {
  "ssh",
  "sudo",
  "remote_dir",
  "kube",
  "node",
  "context",
  "helper_namespace",
  "privileged",
  "runtime_root",
  "host_root",
}
-- These choose code to run, so they never come from a bundle, which anybody may have written.
local TRUSTED_ROUTE = { "kubeconfig", "kubectl", "helper_image", "node_dir" }

---How a profile came to be shown.
---@class jitprof.Way
---@field inputs string[]? the arguments with which `report` reads the same samples
---@field line jitprof.CommandLine? that of the capture, if this very process was given it
---@field is_portable boolean? the commands are for another machine, whose jitprof is on the PATH

---@param line jitprof.CommandLine
---@param names string[]
---@param found table<string, any>
local function pick(line, names, found)
  for _, given in ipairs(line.given) do
    for _, name in ipairs(names) do
      if given.group == 1 and given.name == name then
        found[name] = line.values[1][name] or nil
      end
    end
  end
end

---What a bundle keeps of the command lines that led to it.
---@param ... jitprof.CommandLine
---@return table<string, any>
function commands.flags_to_keep(...)
  local kept = {}
  for _, line in ipairs { ... } do
    pick(line, TARGET, kept)
    pick(line, ROUTE, kept)
  end
  return kept
end

---The words that started this process, such as ./jitprof, sudo jitprof or kubectl jitprof.
---@param way jitprof.Way
---@return string
local function program(way)
  local called = (fs.read "/proc/self/cmdline" or ""):match "^[^\0]+"
  if way.is_portable or not called then
    return "jitprof"
  end
  local name = called:match "[^/]*$"
  if name == "kubectl-jitprof" then
    return "kubectl jitprof"
  end
  local is_by_sudo = (os.getenv "SUDO_COMMAND" or ""):match("^%S*"):match "[^/]*$" == name
  return (is_by_sudo and "sudo " or "") .. shell_words.quote(called)
end

---@param words string[]
---@param flag string
---@param value any
local function add_flag(words, flag, value)
  if value == true then
    table.insert(words, flag)
  elseif type(value) == "table" then
    for _, each in ipairs(value) do
      if type(each) == "string" then
        add_flag(words, flag, each)
      end
    end
  elseif type(value) == "string" and value:find "^%-" then
    table.insert(words, flag .. "=" .. value)
  elseif type(value) == "string" or type(value) == "number" then
    table.insert(words, flag)
    table.insert(words, tostring(value))
  end
end

---@param way jitprof.Way
---@param words string[]
---@param values table<string, any>
---@param ... string[] the names of the flags to add
---@return string
local function write(way, words, values, ...)
  for _, names in ipairs { ... } do
    for _, name in ipairs(names) do
      add_flag(words, "--" .. name:gsub("_", "-"), values[name])
    end
  end
  return program(way) .. " " .. shell_words.join(words)
end

---@param manifest table
---@param way jitprof.Way
---@return table<string, any>
local function flags_of(manifest, way)
  local values, stored = {}, field(manifest, "table", "flags") or {}
  for _, names in ipairs { TARGET, ROUTE } do
    for _, name in ipairs(names) do
      values[name] = field(stored, name == "app" and "table" or "string", name)
        or field(stored, "number", name)
        or field(stored, "boolean", name)
    end
  end
  if way.line then
    pick(way.line, ROUTE, values)
    pick(way.line, TRUSTED_ROUTE, values)
  end
  return values
end

---Another capture of the same target. There is none for a merge, or for a file from perf.
---@param manifest table
---@param way jitprof.Way
---@param recipe string
---@param pid integer? the one process to take, in place of all that were captured
---@return string?
function commands.run(manifest, way, recipe, pid)
  local values, words = flags_of(manifest, way), { "run", recipe }
  if next(field(manifest, "table", "command") or {}) then
    -- A bundle does not keep a command line, which may hold secrets.
    local argv = way.line and way.line.command or { "COMMAND" }
    return write(way, words, values, { "app" }, ROUTE) .. " -- " .. shell_words.join(argv)
  end
  local kind = field(manifest, "string", "selection", "kind")
  if pid then
    values.pid, values.pod, values.container, values.cgroup, values.all = pid, nil, nil, nil, nil
  elseif not (values.pid or values.pod or values.container or values.cgroup or values.all) then
    if kind == "all" then
      values.all = true
    elseif kind == "pod" or kind == "container" or kind == "cgroup" then
      values[kind] = field(manifest, "string", "selection", "name")
    else
      values.pid = field(manifest, "number", "target", "pid")
      if not values.pid then
        return nil
      end
    end
  end
  if values.pod then
    values.node = nil
  end
  return write(way, words, values, TARGET, ROUTE, TRUSTED_ROUTE)
end

---A capture of the pod or container that a process in a store ran in. The pid is not used, because
---another process may have it by now.
---@param manifest table of a range
---@param way jitprof.Way
---@param recipe string
---@param pid integer?
---@return string? nil unless it was in a pod or a container
function commands.run_later(manifest, way, recipe, pid)
  for _, entry in ipairs(field(manifest, "table", "processes") or {}) do
    if entry.pid == pid then
      local values, pod = flags_of(manifest, way), field(entry, "string", "pod", "name")
      local namespace = field(entry, "string", "pod", "namespace")
      if pod then
        values.pod = namespace and namespace .. "/" .. pod or pod
        values.container, values.node = nil, nil
      else
        values.pod, values.container = nil, field(entry, "string", "container", "name")
      end
      if values.pod or values.container then
        return write(
          way,
          { "run", recipe },
          values,
          { "pod", "container", "app" },
          ROUTE,
          TRUSTED_ROUTE
        )
      end
    end
  end
end

---The list of what else runs on the target's machine.
---@param manifest table
---@param way jitprof.Way
---@return string
function commands.ps(manifest, way)
  local values = flags_of(manifest, way)
  values.remote_dir = nil
  return write(way, { "ps" }, values, ROUTE, TRUSTED_ROUTE)
end

---Another view of the same samples.
---@param way jitprof.Way
---@param view table<string, string> values by the names of flags
---@return string
function commands.report(way, view)
  local words = { "report", table.unpack(way.inputs or { "BUNDLE" }) }
  return write(way, words, view, { "wait", "by", "callers", "callees", "focus", "thread" })
end

---A bundle's path as an argument.
---@param path string
---@return string
function commands.input(path)
  if path == "-" then
    return "BUNDLE"
  end
  return path:find "^%-" and "./" .. path or path
end

return commands
