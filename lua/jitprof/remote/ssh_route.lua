-- The way to a far shell through the user's own ssh.
local command = require "jitprof.command"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local shell_words = require "jitprof.base.shell_words"
local stream = require "jitprof.task.stream"
local task = require "jitprof.task"
local terminal = require "jitprof.native.terminal"
local text = require "jitprof.text"

local ssh_route = {}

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

---Refuses a user or host name that a shell would interpret. A ProxyCommand hands both to a shell.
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
      "put ssh's options, or an unusual host name, in a Host entry of ~/.ssh/config"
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

---@param host string
---@param uses_sudo boolean
---@return jitprof.Route
---@return string[] scp
function ssh_route.to(host, uses_sudo)
  check_host(host)
  if not command.find "ssh" then
    errors.refuse("no-such-command", "--ssh needs ssh, and none is in PATH", "install OpenSSH")
  end
  local argv, scp = commands_for(host)
  -- Any login shell can run this one word.
  table.move({ "--", host, "sh" }, 1, 3, #argv + 1, argv)
  return {
    name = host,
    argv = argv,
    remedy = ("check that `ssh %s sh -c true` works"):format(shell_words.quote(host)),
    password = uses_sudo and function(user, complaints)
      return ask_password(host, user, complaints)
    end or nil,
  },
    scp
end

---Adds --sudo to the remedy of a failure that it may cure.
---@param failure jitprof.Error?
---@param uses_sudo boolean
function ssh_route.advise(failure, uses_sudo)
  if failure and NEEDS_ROOT[failure.code] and not uses_sudo then
    failure.remedy = "add --sudo" .. (failure.remedy and "; or, there: " .. failure.remedy or "")
  end
end

return ssh_route
