-- --ssh: one connection of the user's own ssh carries the tool, the capture and the bundle.
local command = require "jitprof.command"
local console = require "jitprof.base.console"
local conversation = require "jitprof.remote.conversation"
local errand = require "jitprof.remote.errand"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local shell_words = require "jitprof.base.shell_words"
local stream = require "jitprof.task.stream"
local task = require "jitprof.task"
local terminal = require "jitprof.native.terminal"
local text = require "jitprof.text"

-- Whatever the config says, the node gets no terminal, display, agent, Kerberos ticket, port or
-- tunnel of the user's, and the connection does nothing but run our command.
local SSH = {
  "ssh",
  "-T",
  "-x",
  "-a",
  "-k",
  "-oClearAllForwardings=yes",
  "-oTunnel=no",
  "-oRemoteCommand=none",
  "-oPermitLocalCommand=no",
  "-oControlMaster=no",
}

-- An ssh that is old, or built without GSSAPI, refuses these options. So each is given only where
-- `ssh -G` shows another value. scp turns off the rest by itself, and asks for SFTP with -s.
local OVERRIDES = {
  { keyword = "StdinNull", value = "no" },
  { keyword = "ForkAfterAuthentication", value = "no" },
  { keyword = "SessionType", value = "default", for_scp = "-s" },
  { keyword = "GSSAPIDelegateCredentials", value = "no" },
}

local NEEDS_ROOT =
  { ["root-needed"] = true, ["perf-event-denied"] = true, ["target-unreadable"] = true }

---ssh hands both names to a shell in a ProxyCommand, so only those that stay text there will do.
---@param host string
local function check_host(host)
  local plain = host:gsub("^ssh://", "")
  local name = plain:match "[^@]*$"
  if
    plain:find "^[-@]"
    or plain:find "[%c%s'\"`$;&<>|(){}*?]"
    or not name:find "^[^-\\][^\\]*$"
  then
    errors.usage(
      "bad-value",
      ('--ssh takes [USER@]HOST, not "%s"'):format(host),
      "give ssh's options, and any unusual name, to a Host in ~/.ssh/config"
    )
  end
end

---@param host string
---@param user string as sudo names it
---@param complaints string[] sudo's, about the last attempt
---@return string
local function ask_password(host, user, complaints)
  for _, line in ipairs(complaints) do
    console.say(line)
  end
  local file <close> = fs.open("/dev/tty", "r+")
  if not file then
    errors.refuse(
      "sudo-needs-password",
      ("sudo on %s wants a password, and there is no terminal to ask at"):format(host),
      "run this in a terminal, log in as root, or give the user NOPASSWD in sudoers"
    )
  end
  ---@cast file -?
  local _ <close> = terminal.secret_mode(file)
  file:write(text.printable(("[sudo] password for %s on %s: "):format(user:sub(1, 64), host)))
  local is_read, line = pcall(function()
    task.wait_readable(file)
    return stream.new(file, "the terminal"):read_line(math.huge)
  end)
  pcall(file.write, file, "\n")
  if not is_read or not line then
    error(line or errors.new("cancelled", "no password was given"), 0)
  end
  return line
end

---The commands, up to the host, that undo what the user's config asks for that host.
---@param host string
---@return string[] ssh
---@return string[] scp
local function commands_for(host)
  local ssh, scp = { table.unpack(SSH) }, { "scp" }
  local config = command.run({ "ssh", "-G", "-oRemoteCommand=none", "--", host, "sh" }).stdout
  for _, override in ipairs(OVERRIDES) do
    local value = config:match("\n" .. override.keyword:lower() .. " (%S+)")
    if value and value ~= override.value then
      local option = ("-o%s=%s"):format(override.keyword, override.value)
      table.insert(ssh, option)
      table.insert(scp, override.for_scp or option)
    end
  end
  return ssh, scp
end

---The far path is read once more: by a shell under the old scp protocol, as a glob under SFTP.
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
---@return jitprof.Route
---@return string[] scp
local function route_for(order)
  local host = order.flags.ssh
  check_host(host)
  if order.flags.remote_dir == "" then
    errors.usage("bad-value", "--remote-dir needs a name", "leave it out for the home folder")
  elseif not command.find "ssh" then
    errors.refuse("no-such-command", "--ssh needs ssh, and none is in PATH", "install OpenSSH")
  end
  local argv, scp = commands_for(host)
  -- Any login shell can run this one word.
  table.move({ "--", host, "sh" }, 1, 3, #argv + 1, argv)
  return {
    name = host,
    argv = argv,
    remedy = ("check that `ssh %s sh -c true` works"):format(shell_words.quote(host)),
    password = order.flags.sudo and function(user, complaints)
      return ask_password(host, user, complaints)
    end or nil,
  },
    scp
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
    problem.remedy = "the bundle is sealed there all the same. Once the capture has ended:\n  "
      .. fetch()
  end
  error(problem, 0)
end

---@param order jitprof.Order
---@return integer
return function(order)
  local host, route, scp = order.flags.ssh, route_for(order)
  local signals <close> = conversation.watch_signals()
  local far <close> = conversation.open(route, signals)
  local spec = order:job()
  spec.keep = order.flags.remote_dir or "."
  local job = far:start(spec)
  local _ <close> = task.spawn(function()
    if signals.stop:wait() and job.is_going then
      console.say "ending the capture, and fetching it; Ctrl-C again hangs up"
    end
  end)
  local result = perform(order, job, scp)
  local is_gone, failure = errand.leave(far, host), result.failure
  if failure and NEEDS_ROOT[failure.code] and not order.flags.sudo then
    failure.remedy = "add --sudo" .. (failure.remedy and "; or, there: " .. failure.remedy or "")
  end
  local remote = { host = host, path = result.copy or json.null, tool_removed = is_gone }
  local footer = result.copy and ("Copy: %s:%s (both are verified)"):format(host, result.copy)
  return errand.conclude(order, result, remote, footer)
end
