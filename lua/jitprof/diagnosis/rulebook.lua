-- Finds the rules of a diagnosis. A site's file takes the place of a built-in one of its name.
local console = require "jitprof.base.console"
local embedded = require "jitprof.native.embedded"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local site = require "jitprof.recipe.site"
local tables = require "jitprof.base.tables"

local rulebook = {}

local FOLDER = "lua/jitprof/diagnosis/rules/"
local SIZE_LIMIT = 1 << 20
local USUAL_ORDER = 50

---@class jitprof.Rule
---@field kinds string[]? of the profiles that it is for; else it is for all
---@field order number? lower ones run first (50)
---@field find fun(case: jitprof.Case)? calls `case:add` for each finding

---@return string[]
function rulebook.names()
  local known = {}
  for _, path in ipairs(embedded.list(FOLDER)) do
    known[path:match "([^/]*)%.lua$"] = true
  end
  for _, name in ipairs(site.names "rules") do
    known[name] = true
  end
  return tables.sorted_keys(known)
end

---@param name string
---@return string? source
---@return string? path of a site's file
function rulebook.source(name)
  local path = site.find("rules/" .. name, {})
  if path then
    return assert(fs.read(path, SIZE_LIMIT)), path
  end
  return (embedded.read(FOLDER .. name .. ".lua"))
end

---@param name string
---@return jitprof.Rule
local function load_rule(name)
  local source, path = rulebook.source(name)
  if not path then
    return (require("jitprof.diagnosis.rules." .. name))
  end
  local chunk, problem = load(assert(source):gsub("^\u{FEFF}", ""), "@" .. path, "t")
  if not chunk then
    error(problem, 0)
  end
  local rule = chunk()
  if type(rule) ~= "table" then
    error(path .. ": it must return a table", 0)
  end
  problem = tables.check_fields(rule, { kinds = "table", order = "number", find = "function" })
  if problem then
    error(path .. ": " .. problem, 0)
  end
  return rule
end

local complained = {}

---Calls `step`, and turns its error into one warning for each rule. A broken rule must not stop a
---report, or keep a bundle from being sealed.
---@param name string
---@param step function
---@param ... any
---@return any
local function guarded(name, step, ...)
  local is_done, result = errors.try(step, ...)
  if is_done then
    return result
  elseif errors.interrupts(result) then
    error(result, 0)
  elseif not complained[name] then
    complained[name] = true
    console.say(("warning: the rule %s was skipped: %s"):format(name, errors.describe(result)))
  end
end

---@param rule jitprof.Rule
---@param kind string
---@return boolean
local function applies(rule, kind)
  for _, each in ipairs(rule.kinds or { kind }) do
    if each == kind then
      return rule.find ~= nil
    end
  end
  return false
end

---Has every rule for the case's kind of profile look at it.
---@param case jitprof.Case
function rulebook.apply(case)
  local chosen = {}
  for _, name in ipairs(rulebook.names()) do
    local rule = guarded(name, load_rule, name)
    if rule and applies(rule, case.kind) then
      table.insert(chosen, { name = name, order = rule.order or USUAL_ORDER, find = rule.find })
    end
  end
  table.sort(chosen, function(a, b)
    return a.order < b.order or a.order == b.order and a.name < b.name
  end)
  for _, rule in ipairs(chosen) do
    guarded(rule.name, rule.find, case)
  end
end

return rulebook
