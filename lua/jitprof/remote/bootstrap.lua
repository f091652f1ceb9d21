-- Talks to a remote shell that runs bootstrap.sh, until a jitprof is running there and listening.
local binary = require "jitprof.remote.binary"
local embedded = require "jitprof.native.embedded"
local errors = require "jitprof.errors"
local shell_words = require "jitprof.base.shell_words"
local wire = require "jitprof.remote.wire"

local bootstrap = {}

local SCRIPT = "lua/jitprof/remote/bootstrap.sh"
local STALL_SECONDS = 120
-- ssh buffers megabytes, so on a slow link the upload goes on long after our last write.
local BUFFERED_SECONDS = 900
local MOST_NOISE = 1 << 20
local LINES_KEPT = 5

---@class jitprof.FarShell
---@field folder string? that holds the tool there
---@field package child jitprof.Child
---@field package route jitprof.Route
---@field package mark string starts each of the script's lines, and names its folder
---@field package noise string[] the last lines that were not the script's
---@field package last_word string? of the script, if it came in place of jitprof's first
local Shell = {}
Shell.__index = Shell

---@param child jitprof.Child
---@param route jitprof.Route
---@return jitprof.FarShell
function bootstrap.new(child, route)
  local mark = ("jitprof-%016x"):format(math.random(0))
  return setmetatable({ child = child, route = route, mark = mark, noise = {} }, Shell)
end

---Passes over banners and whatever start-up files print. Returns nil at the end.
---@param timeout number
---@return string? word
---@return string rest
function Shell:listen(timeout)
  local budget, lead = MOST_NOISE, self.mark .. " "
  self.noise = {}
  while budget > 0 do
    local line = self.child.stdout:read_line(timeout, MOST_NOISE)
    if not line then
      return nil, ""
    elseif line:sub(1, #lead) == lead then
      return line:sub(#lead + 1):match "^(%S*) ?(.*)$"
    elseif line:find "%S" then
      table.insert(self.noise, line:sub(1, 500))
      if #self.noise > LINES_KEPT then
        table.remove(self.noise, 1)
      end
    end
    budget = budget - #line - 1
  end
  return errors.fail("limit", ("over %d bytes that are not jitprof's"):format(MOST_NOISE)), ""
end

---@private
---@param message string
---@return string
function Shell:with_noise(message)
  return table.concat({ message, table.unpack(self.noise) }, "\n  ")
end

---@private
---@param expected string
---@param timeout number
---@return string
function Shell:expect(expected, timeout)
  local word, rest = self:listen(timeout)
  local place = self.route.name
  if word == "nowhere" then
    errors.refuse(
      "remote-no-folder",
      ("%s has no folder that allows execution and has space for jitprof"):format(place),
      "set TMPDIR on that machine to such a folder; "
        .. "/tmp, /var/tmp, the home folder and /dev/shm were tried"
    )
  elseif word == "damaged" then
    errors.fail(
      "transfer-damaged",
      self:with_noise(("jitprof did not arrive whole at %s, and was not run"):format(place)),
      "try again"
    )
  elseif word ~= expected and expected == "platform" then
    local message = self:with_noise("cannot start sh on " .. place)
    errors.refuse("remote-unreachable", message, self.route.remedy or "try again")
  elseif word ~= expected then
    errors.fail("connection-lost", self:with_noise("lost the connection to " .. place), "try again")
  end
  return rest
end

---Writes to the remote shell, and returns false if that fails. It does not raise, because the next
---read reports a lost connection together with the shell's last output.
---@private
---@param bytes string
---@return boolean
function Shell:tell(bytes)
  local stdin = self.child.stdin
  return not select(2, errors.attempt(stdin.write, stdin, bytes, STALL_SECONDS))
end

---@private
function Shell:send_script()
  local folders = shell_words.join(self.route.folders or {})
  local settings = "mark=%s sudo=%s; set -- %s\n"
  self:tell(
    settings:format(self.mark, self.route.password and "yes" or "", folders)
      .. assert(embedded.read(SCRIPT))
  )
end

---@private
---@return string sha256
function Shell:send_binary()
  -- A person may be typing a password, or looking for a hardware key.
  local file <close> = binary.open_for(self:expect("platform", math.huge), self.route.name)
  local size, sha256 = file:stat().size, file:sha256()
  self:tell(("%d %s\n"):format(size, sha256))
  self.folder = self:expect("folder", STALL_SECONDS)
  for offset = 0, size - 1, wire.CHUNK do
    if not self:tell(assert(file:read(wire.CHUNK, offset))) then
      break
    end
  end
  self:expect("received", BUFFERED_SECONDS)
  return sha256
end

---Returns once the far jitprof has answered, and has been found to be the one that was sent.
function Shell:start()
  self:send_script()
  local sha256, route = self:send_binary(), self.route
  local word, rest = self:listen(STALL_SECONDS)
  while word == "password" and route.password do
    self:tell(route.password(rest, self.noise) .. "\n")
    word, rest = self:listen(STALL_SECONDS)
  end
  if word ~= "serving" then
    self.last_word = word
    local message = "jitprof did not start on " .. route.name
    if route.password then
      local remedy = "sudo must let this user run any command, without `requiretty`"
      errors.refuse("sudo-refused", self:with_noise(message .. " with sudo"), remedy)
    else
      local remedy = "check what forbids running a program from " .. self.folder
      errors.refuse("remote-not-started", self:with_noise(message), remedy)
    end
  end
  local version, running = rest:match "^(%S+) (%S+)$"
  if running ~= sha256 then
    errors.fail("transfer-damaged", "jitprof did not arrive whole at " .. route.name, "try again")
  elseif version ~= wire.VERSION then
    errors.refuse(
      "no-static-binary",
      "the static jitprof that was sent is a different version from this one",
      "take both from one `make dist`"
    )
  end
end

---Whether the shell, as it ends, finds the tool's folder gone.
---@param timeout number
---@return boolean
function Shell:has_cleaned_up(timeout)
  local word = self.last_word
  while word ~= "gone" and word ~= "left" do
    word = self:listen(timeout)
    if not word then
      break
    end
  end
  return word == "gone"
end

return bootstrap
