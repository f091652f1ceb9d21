-- --ssh: one connection of the user's own ssh carries the tool, the capture and the bundle.
local console = require "jitprof.base.console"
local conversation = require "jitprof.remote.conversation"
local errand = require "jitprof.remote.errand"
local errors = require "jitprof.errors"
local json = require "jitprof.json"
local shell_words = require "jitprof.base.shell_words"
local ssh_route = require "jitprof.remote.ssh_route"
local task = require "jitprof.task"

---The scp command that fetches a bundle. The remote path is escaped, because the old scp protocol
---hands it to a shell, and SFTP reads it as a glob.
---@param scp string[]
---@param host string
---@param path string
---@return string
local function fetch_command(scp, host, path)
  local source = host .. ":"
  local escaped = path:gsub("[^%w_./@+=,\128-\255-]", "\\%0")
  local user, name = host:match "^(.*@)(.*)$"
  if host:find "^ssh://" then
    source = "scp" .. host:sub(4):gsub("/$", "") .. "/"
    escaped = escaped:gsub("[^%w_./-]", function(byte)
      return ("%%%02X"):format(byte:byte())
    end)
  elseif (name or host):find "^[^[].*:" or (name or host):find "^:" then
    source = ("%s[%s]:"):format(user or "", name or host)
  end
  return ("%s %s ."):format(shell_words.join(scp), shell_words.quote(source .. escaped))
end

---@param order jitprof.Order
---@param job jitprof.Job
---@param scp string[]
---@return jitprof.JobResult
local function perform(order, job, scp)
  local function fetch()
    return job.copy and fetch_command(scp, order.flags.ssh, job.copy)
  end
  local finished, result = pcall(errand.perform, order, job, function()
    if job.copy then
      console.say("if this is cut off, fetch the bundle with: " .. fetch())
    end
  end)
  if finished then
    return result
  end
  local problem = result --[[@as jitprof.Error]]
  if job.is_going and job.copy and errors.is(problem) then
    problem.remedy = "that machine still saves the bundle. Once the capture has ended:\n  "
      .. fetch()
  end
  error(problem, 0)
end

---@param order jitprof.Order
---@return integer
return function(order)
  if order.flags.remote_dir == "" then
    errors.usage("bad-value", "--remote-dir needs a name", "leave it out for the home folder")
  end
  local host = order.flags.ssh
  local route, scp = ssh_route.to(host, order.flags.sudo)
  local signals <close> = conversation.watch_signals()
  local far <close> = conversation.open(route, signals)
  local spec = order:job()
  spec.keep = order.flags.remote_dir or "."
  local job = far:start(spec)
  local _ <close> = task.spawn(function()
    if signals.stop:wait() and job.is_going then
      console.say "ending the capture, and fetching it; press Ctrl-C again to disconnect"
    end
  end)
  local result = perform(order, job, scp)
  local is_gone = errand.leave(far, host)
  ssh_route.advise(result.failure, order.flags.sudo)
  local remote = { host = host, path = result.copy or json.null, tool_removed = is_gone }
  local footer = result.copy and ("Copy: %s:%s (both are verified)"):format(host, result.copy)
  return errand.conclude(order, result, remote, footer)
end
