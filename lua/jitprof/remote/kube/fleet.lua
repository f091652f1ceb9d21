-- Captures many pods into one folder: a bundle for each, their merged profile and a comparison.
local bundle = require "jitprof.bundle"
local comparison = require "jitprof.remote.kube.comparison"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local findings = require "jitprof.bundle.findings"
local fleet_table = require "jitprof.remote.kube.fleet_table"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local members_of = require "jitprof.remote.kube.members"
local output = require "jitprof.bundle.output"
local profile = require "jitprof.profile"
local shell_words = require "jitprof.base.shell_words"
local turns = require "jitprof.remote.kube.turns"
local units = require "jitprof.units"
local verdict = require "jitprof.bundle.verdict"

local fleet = {}

local PRIVATE = tonumber("700", 8)
local FETCH_SCRIPT = "/fetch.sh"
local MERGED_ROWS = 10

---@param name string
---@return string
local function file_name(name)
  return (name:gsub("[^%w._-]", "_"):gsub("^%.", "_"))
end

---Keeps the commands for the bundles that are only on a node in a file, which outlives a kill.
---@param cluster jitprof.kube.Cluster
---@param folder string
---@param members jitprof.kube.Member[]
local function note_missing(cluster, folder, members)
  local lines = {}
  for _, member in ipairs(members) do
    if member.planned and not member.result then
      table.insert(lines, members_of.fetch_command(cluster, member) .. "\n")
    end
  end
  if lines[1] then
    fs.replace(folder .. FETCH_SCRIPT, table.concat(lines))
  else
    fs.remove(folder .. FETCH_SCRIPT)
  end
end

---@param members jitprof.kube.Member[]
---@param folder string
local function give_voices(members, folder)
  local speaker ---@type jitprof.kube.Member?
  for _, member in ipairs(members) do
    member.output = ("%s/pods/%s"):format(folder, file_name(member.name))
    member.spec.say = function(line)
      console.say(member.name .. ": " .. line)
    end
    member.spec.print = function(printed)
      member.spec.say((printed:gsub("\n$", "")))
    end
    -- There is one line for progress, which a pod keeps until it is done.
    member.spec.progress = function(line)
      if not speaker or speaker.result or speaker.failure then
        speaker = member
      end
      if speaker == member then
        console.progress(member.name .. ": " .. line)
      end
    end
  end
end

---@param member jitprof.kube.Member
---@return table
local function describe_member(member)
  local result, null = member.result or {}, json.null
  local manifest, failure = result.manifest or {}, member.failure
  local outcome = "failed"
  if manifest.verdict then
    outcome = manifest.verdict
  elseif failure and failure.status == errors.REFUSED then
    outcome = "refused"
  end
  return {
    namespace = assert(member.pod).namespace,
    name = member.name,
    node = member.node or null,
    turn = member.turn or null,
    path = result.delivered and result.delivered.path or null,
    manifest = result.manifest or null,
    verdict = outcome,
    error = failure and findings.describe({ failure })[1] or null,
    comparison = null,
  }
end

---@param member jitprof.kube.Member
---@return jitprof.Profile?
local function load(member)
  local files = member.result and member.result.files
  local opened <close> = files and bundle.of(files)
  return opened and errors.attempt(opened.profile, opened) or nil
end

---@param pods table[] as described
---@return number? seconds between the first start and the last, by the nodes' clocks
local function start_spread(pods)
  local first, last = math.maxinteger, math.mininteger
  for _, pod in ipairs(pods) do
    if pod.manifest ~= json.null and pod.manifest.time ~= json.null then
      local start = units.parse_time((pod.manifest.time or {}).start)
      if start then
        first, last = math.min(first, start), math.max(last, start)
      end
    end
  end
  return last >= first and (last - first) / 1e9 or nil
end

---@param described table
---@param members jitprof.kube.Member[]
local function merge_and_compare(described, members)
  local profiles, owners = {}, {}
  for index, member in ipairs(members) do
    local loaded = load(member)
    if loaded then
      table.insert(profiles, loaded)
      table.insert(owners, described.pods[index])
    end
  end
  if not profiles[1] then
    return
  end
  for index, standing in ipairs(comparison.of(profiles)) do
    standing.functions = json.array(standing.functions)
    standing.typical_rate = standing.typical_rate or json.null
    owners[index].comparison = standing
  end
  local merged <close> = profile.merge(profiles)
  described.merged = {
    page = described.path .. "/merged.html",
    pprof = described.path .. "/merged.pb.gz",
    pods = #profiles,
    samples = merged.samples,
    kind = merged.kind,
    unit = merged.unit,
    functions = json.array(merged:top(MERGED_ROWS)),
  }
  merged:write(described.merged.page)
  merged:write(described.merged.pprof)
  for _, each in ipairs(profiles) do
    each:close()
  end
end

---A fleet with gaps is degraded: what there is can be used. With nothing at all, its status is the
---one that its pods agree on.
---@param described table
---@param members jitprof.kube.Member[]
---@return integer? status unless it follows from the verdict
local function judge(described, members)
  local usable, complete, status = 0, 0, nil
  for index, pod in ipairs(described.pods) do
    local failure = members[index].failure
    local own = failure and failure.status or 1
    if pod.verdict == "complete" then
      usable, complete = usable + 1, complete + 1
    elseif pod.verdict == "degraded" then
      usable = usable + 1
    end
    if not status then
      status = own
    elseif status ~= own then
      status = 1
    end
  end
  if complete == #members then
    described.verdict = "complete"
  elseif usable > 0 then
    described.verdict = "degraded"
  elseif status == errors.REFUSED then
    described.verdict = "refused"
  else
    described.verdict = "failed"
  end
  return usable == 0 and status or nil
end

---@param cluster jitprof.kube.Cluster
---@param members jitprof.kube.Member[]
---@param folder string
---@param seconds number
---@return integer turns
local function capture(cluster, members, folder, seconds)
  give_voices(members, folder)
  local count = turns.take(cluster, members, {
    seconds = seconds,
    on_ready = function(ready, turn, all)
      note_missing(cluster, folder, members)
      local which = all > 1 and ("turn %d of %d: "):format(turn, all) or ""
      local script = shell_words.quote(folder .. FETCH_SCRIPT)
      local line = "%scapturing %d of %d pods; if this is cut off, fetch their bundles with: sh %s"
      console.say(line:format(which, #ready, #members, script))
    end,
  })
  note_missing(cluster, folder, members)
  return count
end

---@param word string? the value of -o
function fleet.check_output(word)
  if word and (output.uses_stdout(word) or word:lower():find "%.zip$") then
    errors.usage("bad-usage", "the bundles of a fleet go into a folder", "-o DIR")
  end
end

---@param cluster jitprof.kube.Cluster
---@param members jitprof.kube.Member[]
---@param title string for the folder's name
---@param seconds number that a capture takes
---@return integer status
function fleet.run(cluster, members, title, seconds)
  local options = cluster.options
  local stem = output.stem(file_name(title))
  local folder = output.plan_for_zip(options.output, stem).folder
  local is_ours = fs.make_directory(folder, PRIVATE)
  fs.make_directory(folder .. "/pods", PRIVATE)
  local described = { path = folder, pods = json.array(), merged = json.null }
  described.turns = capture(cluster, members, folder, seconds)

  described.helpers_removed = true
  for index, member in ipairs(members) do
    if member.is_stranded then
      member.failure = members_of.stranded(cluster, member)
    end
    described.pods[index] = describe_member(member)
    if member.visit and not member.visit.is_removed then
      described.helpers_removed = false
    end
  end
  described.start_spread_seconds = start_spread(described.pods) or json.null
  merge_and_compare(described, members)
  local status = judge(described, members)

  if #assert(fs.list(folder .. "/pods")) > 0 or fs.lstat(folder .. FETCH_SCRIPT) then
    fs.write(folder .. "/fleet.json", json.encode(described, { pretty = true }) .. "\n")
  else
    fs.remove_tree(is_ours and folder or folder .. "/pods")
    described.path = json.null
  end
  console.print(
    options.json and json.encode(described, { pretty = true }) .. "\n"
      or fleet_table.format(described)
  )
  if options.json or status then
    console.say(fleet_table.problems(described))
  end
  return status or verdict.exit_status(described.verdict, options.strict)
end

return fleet
