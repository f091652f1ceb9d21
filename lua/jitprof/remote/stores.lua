-- `report` and `diff` on the stores of other machines. Only what a range needs is brought here.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local excerpt = require "jitprof.store.excerpt"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local kube_flags = require "jitprof.remote.kube_flags"
local periods = require "jitprof.store.periods"
local scratch = require "jitprof.bundle.scratch"
local store_commands = require "jitprof.store.commands"
local store_nodes = require "jitprof.remote.store_nodes"

local stores = {}

local NODES_NAMED = 5
local OWN_KUBE_FLAGS = {
  kube = { name = "kube", default = false, help = "read the store on every node, through kubectl" },
  node = { name = "node", type = "list", value = "NAME", help = "with --kube: only these nodes" },
  concurrency = { name = "concurrency", default = 32, help = "with --kube: nodes to ask at once" },
  selector = false,
  namespace = false,
  node_dir = false,
}

---@type jitprof.Flag[]
stores.FLAGS = {
  { name = "ssh", type = "list", value = "[USER@]HOST", help = "read the store on these machines" },
  { name = "sudo", default = false, help = "with --ssh: read it as root, by sudo" },
}
local transport_of = { ssh = "ssh", sudo = "ssh" }
for _, flag in ipairs(kube_flags) do
  if OWN_KUBE_FLAGS[flag.name] ~= false then
    table.insert(stores.FLAGS, OWN_KUBE_FLAGS[flag.name] or flag)
    transport_of[flag.name] = "kube"
  end
end

---@param given jitprof.GivenFlag
---@return boolean
function stores.is_route(given)
  return transport_of[given.name] ~= nil
end

---The flags of a command line that lead to one of its nodes alone.
---@param line jitprof.CommandLine
---@param name string
---@return string[]
local function route_to(line, name)
  local words = {}
  for _, given in ipairs(line.given) do
    if stores.is_route(given) and given.name ~= "ssh" and given.name ~= "node" then
      table.move(given.written, 1, #given.written, #words + 1, words)
    end
  end
  table.insert(words, (line.values[1].kube and "--node=" or "--ssh=") .. name)
  return words
end

---@param options table<string, any>
---@param line jitprof.CommandLine
---@return boolean
local function has_transport(options, line)
  local transport ---@type string?
  if options.ssh[1] then
    transport = "ssh"
  elseif options.kube then
    transport = "kube"
  end
  for _, given in ipairs(line.given) do
    local needed = transport_of[given.name]
    if needed and needed ~= transport and options[given.name] then
      local message = ("%s works only with --%s"):format(given[1], needed)
      if transport then
        message = ("%s cannot be combined with --%s"):format(given[1], transport)
      end
      errors.usage("bad-usage", message, "--help describes it")
    end
  end
  return transport ~= nil
end

---Calls `read` with the answers of each node, and says which nodes are left out. With none left,
---it raises.
---@param options table<string, any>
---@param questions jitprof.StoreQuestion[]
---@param read fun(node: jitprof.AskedNode)
---@return jitprof.AskedNode[] missing
local function gather(options, questions, read)
  local nodes, missing, cause = store_nodes.ask(options, questions), {}, nil
  for _, node in ipairs(nodes) do
    if not node.failure then
      local is_read, problem = errors.try(read, node)
      if not is_read and errors.interrupts(problem) then
        error(problem, 0)
      elseif not is_read then
        local said = errors.is(problem) and problem.message or "it is not what jitprof sends"
        node.failure = errors.new("transfer-damaged", "its answer cannot be read: " .. said)
      end
    end
    if node.failure then
      table.insert(missing, node)
      if not cause or cause.code == "no-such-store" then
        cause = node.failure
      end
      if nodes[2] then
        console.say(
          ("warning: %s is left out: %s"):format(node.name, errors.describe(node.failure))
        )
      end
    end
  end
  if #missing == #nodes then
    error(cause, 0)
  end
  return missing
end

---@param options table<string, any>
---@param paths string[]
---@return string[] copies
local function bring_bundles(options, paths)
  if #options.ssh + #options.node ~= 1 then
    errors.usage("bad-usage", paths[1] .. " is on one node", "give one --ssh, or one --node")
  end
  local questions, copies = {}, {}
  for index, path in ipairs(paths) do
    questions[index] = { wants = "bundle", path = path }
  end
  gather(options, questions, function(node)
    for index, path in ipairs(paths) do
      copies[index] = ("%s/%s"):format(scratch.folder(), path:match "[^/]*$")
      fs.rename(node.output .. "/" .. index, copies[index])
    end
  end)
  return copies
end

---Checks the flags that lead to other machines. Zips there, such as a store's detailed captures,
---are brought here whole.
---@param options table<string, any>
---@param line jitprof.CommandLine
---@param most integer how many stores the command takes on another machine
---@return string[] inputs
---@return boolean are_far they are stores on other machines
function stores.locate(options, line, most)
  local paths, zips = line.words, 0
  if not has_transport(options, line) then
    return paths, false
  end
  for _, path in ipairs(paths) do
    zips = zips + (path:find "%.zip$" and 1 or 0)
  end
  if zips == #paths then
    return bring_bundles(options, paths), false
  elseif zips > 0 then
    local remedy = "name only stores, or only zips"
    errors.usage(
      "bad-usage",
      "a store and a zip on another machine cannot be read together",
      remedy
    )
  elseif #paths > most then
    local message = ('"%s" is one store too many'):format(paths[most + 1])
    errors.usage("bad-usage", message, "name one; it is read on each of the nodes")
  end
  return paths, true
end

---The command line, if a suggested capture can reuse its --ssh or --kube flags. A capture takes
---only one host or node.
---@param options table<string, any>
---@param line jitprof.CommandLine
---@return jitprof.CommandLine?
function stores.way_back(options, line)
  if (options.kube or options.ssh[1]) and #options.ssh + #options.node <= 1 then
    return line
  end
end

---@param path string
---@param range jitprof.Range
---@param options table<string, any>
---@param line jitprof.CommandLine
---@return jitprof.StoreSurvey[] surveys one for each node
function stores.survey(path, range, options, line)
  local surveys, question = {}, { wants = "survey", path = path, range = range }
  question.pods, question.limit = options.pod[1] and options.pod, options.limit
  gather(options, { question }, function(node)
    local survey = json.decode(assert(fs.read(node.output .. "/1")))
    survey.node, survey.route = node.name, route_to(line, node.name)
    periods.format({ survey }, {}) -- raises if it is no survey
    table.insert(surveys, survey)
  end)
  return surveys
end

---@class jitprof.FarRange
---@field paths string[] stores here, each named after its node, with only that range
---@field range jitprof.Range
---@field name string what to call them
---@field missing jitprof.AskedNode[]

---A node is in all of the ranges or in none, so that a comparison has the same nodes on both sides.
---@param paths string[]
---@param ranges jitprof.Range[] one for each path
---@param options table<string, any>
---@return jitprof.FarRange[]
function stores.bring(paths, ranges, options)
  local questions, brought, names = {}, {}, {}
  for index, path in ipairs(paths) do
    questions[index] = { wants = "excerpt", path = path, range = ranges[index] }
    brought[index] = { paths = {}, range = ranges[index] }
  end
  local missing = gather(options, questions, function(node)
    local folders = {}
    for index in ipairs(paths) do
      folders[index] = ("%s/%s"):format(
        scratch.folder(),
        (node.name:gsub("^%.", "_"):gsub("/", ""))
      )
      excerpt.unpack(node.output .. "/" .. index, folders[index])
    end
    fs.remove_tree(node.output)
    for index, folder in ipairs(folders) do
      table.insert(brought[index].paths, folder)
    end
    table.insert(names, node.name)
  end)
  local place = #names > NODES_NAMED and #names .. " nodes" or table.concat(names, ", ")
  for index, each in ipairs(brought) do
    each.name, each.missing = ("%s on %s"):format(paths[index], place), missing
  end
  return brought
end

---A node that has no store was never recorded, so only the others make a range incomplete.
---@param far jitprof.FarRange
---@param options table
---@return jitprof.Profile
---@return table manifest
function stores.load(far, options)
  local loaded, manifest = store_commands.load(far.paths, far.range, options, far.name)
  for _, node in ipairs(far.missing) do
    local failure, list = assert(node.failure), manifest.notes
    if failure.code ~= "no-such-store" then
      list, manifest.verdict = manifest.reasons, "degraded"
    end
    local message = ("%s is left out: %s"):format(node.name, failure.message)
    table.insert(list, { code = "node-missing", message = message, remedy = failure.remedy })
  end
  return loaded, manifest
end

return stores
