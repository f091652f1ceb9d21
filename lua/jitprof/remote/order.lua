-- A command that is to run on another machine, taken from the command line.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local kube_flags = require "jitprof.remote.kube_flags"
local output = require "jitprof.bundle.output"
local recipe = require "jitprof.recipe"
local wire = require "jitprof.remote.wire"

local order = {}

---@type jitprof.Flag[]
local SSH_FLAGS = {
  { name = "ssh", value = "[USER@]HOST", help = "run on that machine, through your ssh" },
  { name = "sudo", default = false, help = "with --ssh: run as root, through sudo" },
  {
    name = "remote_dir",
    value = "DIR",
    help = "with --ssh: where that machine keeps a copy of the bundle (default: the home folder)",
  },
}

-- Each is the module jitprof.remote.NAME, where NAME is that of the first flag: a
-- function from an order to an exit status.
local TRANSPORTS = { SSH_FLAGS, kube_flags }

---All the flags of all transports.
---@type jitprof.Flag[]
order.flags = {}
---@type table<jitprof.Flag, string>
local transport_of = {}
for _, group in ipairs(TRANSPORTS) do
  for _, flag in ipairs(group) do
    table.insert(order.flags, flag)
    transport_of[flag] = group[1].name
  end
end

---@class jitprof.Order
---@field verb "run"|"check"|"ps"
---@field flags table<string, any> the host's and the transport's, never the recipe's
---@field words string[] what was no flag, such as deploy/NAME
---@field takes_words boolean
---@field command string[]? what came after `--`
---@field recipe string? as the user gave it
---@field package transport string
---@field line jitprof.CommandLine
local Order = {}
Order.__index = Order

---@return boolean
function order.is_kubectl_plugin()
  local program = (fs.read "/proc/self/cmdline" or ""):match "^[^\0]*"
  return program:match "[^/]*$" == "kubectl-jitprof"
end

---The order that a command line gives, or nil if the command is to run on this machine.
---@param verb "run"|"check"|"ps"
---@param line jitprof.CommandLine whose first group has `order.flags`
---@param recipe_word string?
---@return jitprof.Order?
function order.of(verb, line, recipe_word)
  local values = line.values[1]
  local transport ---@type string?
  if values.ssh then
    transport = "ssh"
  elseif values.kube or order.is_kubectl_plugin() then
    transport = "kube"
  end
  for _, given in ipairs(line.given) do
    local needed = transport_of[given.flag]
    if needed and needed ~= transport and values[given.name] then
      local message = ("%s works only with --%s"):format(given[1], needed)
      if transport then
        message = ("%s cannot be combined with --%s"):format(given[1], transport)
      end
      errors.usage("bad-usage", message, "--help-all describes it")
    end
  end
  if not transport then
    return nil
  elseif values.rotate then
    errors.usage(
      "bad-usage",
      ("--rotate cannot be combined with --%s, which brings back one bundle"):format(transport),
      "use --keep-last, or copy jitprof to the node and run it there"
    )
  end
  return setmetatable({
    verb = verb,
    flags = values,
    words = line.words,
    takes_words = transport == "kube",
    command = line.command,
    recipe = recipe_word,
    transport = transport,
    line = line,
  }, Order)
end

---@param list string[]
---@param more string[]
local function append(list, more)
  table.move(more, 1, #more, #list + 1, list)
end

---What to have the far side do. `changes` replaces host flags; false takes one away.
---@param changes table<string, string|boolean>?
---@return jitprof.JobSpec
function Order:job(changes)
  changes = changes or {}
  local arguments, retry = { self.recipe }, {}
  for name, value in pairs(changes) do
    local flag = "--" .. name:gsub("_", "-")
    if value == true then
      arguments[#arguments + 1] = flag
    elseif value then
      arguments[#arguments + 1] = flag .. "=" .. value
    end
  end
  for _, given in ipairs(self.line.given) do
    local own = given.group == 1 and given.name
    if transport_of[given.flag] or own == "output" or own == "json" and self.verb == "run" then
      append(retry, given.written)
    elseif changes[own] == nil then
      append(arguments, given.written)
    end
  end
  if self.command then
    append(arguments, { "--", table.unpack(self.command) })
  end
  local recipes = self.recipe and wire.pack(recipe.to_carry())
  local spec = { verb = self.verb, arguments = arguments, retry = retry, recipes = recipes }
  if self.verb == "run" and (self.flags.json or output.uses_stdout(self.flags.output)) then
    spec.print = function(line)
      console.say((line:gsub("\n$", "")))
    end
  end
  return spec
end

---@return integer? status
function Order:carry_out()
  return require("jitprof.remote." .. self.transport)(self)
end

return order
