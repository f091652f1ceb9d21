-- The public API, as the annotations of the built-in sources describe it.
local annotations = require "jitprof.cli.manual.annotations"
local embedded = require "jitprof.native.embedded"

local catalogue = {}

-- What recipes may rely on. Every other module can change without notice.
local PUBLIC = {
  "jitprof",
  "jitprof.bolt",
  "jitprof.bpf",
  "jitprof.bundle",
  "jitprof.capture",
  "jitprof.cgroup",
  "jitprof.command",
  "jitprof.container",
  "jitprof.continuous",
  "jitprof.diff",
  "jitprof.dotnet",
  "jitprof.errors",
  "jitprof.export",
  "jitprof.fs",
  "jitprof.hotspot",
  "jitprof.hotspot.agent",
  "jitprof.hotspot.attach",
  "jitprof.hotspot.snapshots",
  "jitprof.http",
  "jitprof.jitdump",
  "jitprof.json",
  "jitprof.net",
  "jitprof.node",
  "jitprof.openj9",
  "jitprof.perf",
  "jitprof.perf_data",
  "jitprof.perfmap",
  "jitprof.process",
  "jitprof.profile",
  "jitprof.runtime",
  "jitprof.screen",
  "jitprof.store",
  "jitprof.system",
  "jitprof.target",
  "jitprof.task",
  "jitprof.text",
  "jitprof.trigger",
  "jitprof.units",
}

---@class jitprof.manual.Module: jitprof.manual.Source
---@field name string as `require` takes it
---@field short string the variable that holds it

---@param path string
---@return string
local function module_name(path)
  local name = path:gsub("^lua/", ""):gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")
  return (name:gsub("^jitprof%.runtime%.", "jitprof."))
end

---@param name string
---@return string
function catalogue.short_name(name)
  return name == "jitprof" and "jp" or name:match "[^.]*$"
end

---@return string[]
function catalogue.module_names()
  return { table.unpack(PUBLIC) }
end

---Gives the module each type that `entry` mentions and that no module has yet.
---@param module jitprof.manual.Module
---@param entry jitprof.manual.Entry
---@param unclaimed table<string, jitprof.manual.Entry?>
local function claim_types(module, entry, unclaimed)
  for name in table.concat(entry.comments, " "):gmatch "jitprof%.[%w_.]*%w" do
    local mentioned = unclaimed[name]
    if mentioned then
      unclaimed[name] = nil
      table.insert(module.types, mentioned)
      claim_types(module, mentioned, unclaimed)
    end
  end
  for _, member in ipairs(entry.members) do
    claim_types(module, member, unclaimed)
  end
end

---The types that the public functions take and return, and those that these mention in turn.
---@param sources table<string, jitprof.manual.Source>
---@param types table<string, jitprof.manual.Entry?>
---@return table<jitprof.manual.Entry, true>
local function reachable_types(sources, types)
  local everything = { types = {} } ---@type any
  local unclaimed, reachable = {}, {}
  for name, entry in pairs(types) do
    unclaimed[name] = entry
  end
  for _, name in ipairs(catalogue.module_names()) do
    for _, member in ipairs(sources[name].members) do
      claim_types(everything, member, unclaimed)
    end
  end
  for _, entry in ipairs(everything.types) do
    reachable[entry] = true
  end
  return reachable
end

---@return jitprof.manual.Module[]
local function read_modules()
  local sources, unclaimed, modules = {}, {}, {}
  for _, path in ipairs(embedded.list "lua/") do
    local name = module_name(path)
    local source = annotations.read(assert(embedded.read(path)), path, catalogue.short_name(name))
    sources[name] = source
    for _, entry in ipairs(source.types) do
      if not entry.name:find "^jitprof%.native%." then
        unclaimed[entry.name] = entry
      end
    end
  end
  local is_public = reachable_types(sources, unclaimed)
  for index, name in ipairs(catalogue.module_names()) do
    local module = sources[name]
    module.name, module.short, modules[index] = name, catalogue.short_name(name), module
    local declared = module.types
    module.types = {}
    for _, entry in ipairs(declared) do
      if is_public[entry] then
        unclaimed[entry.name] = nil
        table.insert(module.types, entry)
      end
    end
  end
  -- Let jitprof.fs claim its types first, or File would go to the first module that takes one.
  table.sort(modules, function(a, b)
    return (a.name == "jitprof.fs" and "" or a.name) < (b.name == "jitprof.fs" and "" or b.name)
  end)
  for _, module in ipairs(modules) do
    for _, entries in ipairs { module.members, module.types } do
      for _, entry in ipairs(entries) do
        claim_types(module, entry, unclaimed)
      end
    end
  end
  table.sort(modules, function(a, b)
    return a.name < b.name
  end)
  return modules
end

local modules

---@return jitprof.manual.Module[]
function catalogue.modules()
  modules = modules or read_modules()
  return modules
end

---Every function, constant, type and method.
---@return jitprof.manual.Entry[]
function catalogue.entries()
  local all = {}
  local function add(entries)
    for _, entry in ipairs(entries) do
      table.insert(all, entry)
      add(entry.members)
    end
  end
  for _, module in ipairs(catalogue.modules()) do
    add(module.members)
    add(module.types)
  end
  return all
end

---The function's name and arguments, with the types of its results.
---@param entry jitprof.manual.Entry
---@return string
function catalogue.signature(entry)
  local results = {}
  for index, result in ipairs(entry.returns) do
    results[index] = catalogue.plain(result.type)
  end
  local arrow = results[1] and " -> " .. table.concat(results, ", ") or ""
  return entry.name .. (entry.arguments or "") .. arrow
end

---A type as people say it.
---@param type string
---@return string
function catalogue.plain(type)
  return (type:gsub("jitprof%.", ""))
end

return catalogue
