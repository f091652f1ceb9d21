-- Parsers for the files of /proc/PID. Names and paths in them may hold any bytes.
local procfs = {}

local LISTENING = 0x10000

---@class jitprof.ProcessStat
---@field name string
---@field state string
---@field parent integer
---@field user_ticks integer
---@field system_ticks integer
---@field children_user_ticks integer Of the children that it has waited for.
---@field children_system_ticks integer
---@field threads integer
---@field start_time integer
---@field kernel_thread boolean

local KERNEL_THREAD_FLAG = 0x00200000
-- Of proc(5)'s fields from the fourth on: 4, 9, 14 to 17, 20 and 22.
local STAT_FIELDS = ("^(N) N N N N (N) N N N N (N) (N) (N) (N) N N (N) N (N)"):gsub("N", "[^ ]+")

---@param text string
---@return jitprof.ProcessStat?
function procfs.stat(text)
  local name, state, rest = text:match "^%d+ %((.*)%) (%a) ([^)]*)$"
  local field = { (rest or ""):match(STAT_FIELDS) }
  for index, word in ipairs(field) do
    field[index] = math.tointeger(tonumber(word)) or 0
  end
  if not field[1] then
    return nil
  end
  return {
    name = name,
    state = state,
    parent = field[1],
    kernel_thread = field[2] & KERNEL_THREAD_FLAG ~= 0,
    user_ticks = field[3],
    system_ticks = field[4],
    children_user_ticks = field[5],
    children_system_ticks = field[6],
    threads = field[7],
    start_time = field[8],
  }
end

---@param text string
---@return table<string, string>
function procfs.status(text)
  local fields = {}
  for line in text:gmatch "[^\n]+" do -- the kernel escapes a newline in the name
    local key, value = line:match "^([%w_]+):%s*(.*)"
    if key then
      fields[key] = value
    end
  end
  return fields
end

---@param text? string
---@return integer[]
function procfs.numbers(text)
  local numbers = {}
  for digits in (text or ""):gmatch "%d+" do
    table.insert(numbers, tonumber(digits))
  end
  return numbers
end

---@class jitprof.Mapping
---@field start integer
---@field finish integer The first address after it.
---@field permissions string Such as "r-xp".
---@field offset integer
---@field device string Such as "fe:01".
---@field inode integer
---@field path string A file, a name such as "[vdso]", or "" for anonymous memory.
---@field deleted boolean

---@param text string
---@return jitprof.Mapping[]
function procfs.maps(text)
  local mappings = {}
  for line in text:gmatch "[^\n]+" do
    local start, finish, permissions, offset, device, inode, path =
      line:match "^(%x+)%-(%x+) (%S+) (%x+) (%S+) (%d+) *(.*)"
    if start then
      local deleted_path = path:match "^(.*) %(deleted%)$"
      table.insert(mappings, {
        start = tonumber(start, 16),
        finish = tonumber(finish, 16),
        permissions = permissions,
        offset = tonumber(offset, 16),
        device = device,
        inode = tonumber(inode, 10),
        path = deleted_path or path,
        deleted = deleted_path ~= nil,
      })
    end
  end
  return mappings
end

--- The mappings of files whose names begin with `prefix`. A JVM has hundreds of others.
---@param text string
---@param prefix string
---@return jitprof.Mapping[]
function procfs.maps_of(text, prefix)
  local lines, start = {}, 1
  local found = text:find("/" .. prefix, 1, true)
  while found do
    local finish = text:find("\n", start, true) or #text
    if finish >= found then
      local line = text:sub(start, finish)
      if line:match "^.*/(.*)":sub(1, #prefix) == prefix then
        table.insert(lines, line)
      end
      found = text:find("/" .. prefix, finish + 1, true)
    end
    start = finish + 1
  end
  return procfs.maps(table.concat(lines))
end

--- The CPUs in a list such as "0-3,8".
---@param text string
---@return table<integer, boolean>
function procfs.cpus(text)
  local cpus = {}
  for first, last in text:gmatch "(%d+)%-?(%d*)" do
    for cpu = tonumber(first), tonumber(last) or tonumber(first) do
      cpus[cpu] = true
    end
  end
  return cpus
end

--- Splits at NUL bytes. A process that rewrote its title may have left out the last one.
---@param text string
---@return string[]
function procfs.words(text)
  local words = {}
  for word in (text:find "[^\0]$" and text .. "\0" or text):gmatch "([^\0]*)\0" do
    table.insert(words, word)
  end
  return words
end

--- The flags, such as "ro,noexec", of the mount that holds /tmp.
---@param mountinfo string
---@return string
function procfs.tmp_mount_flags(mountinfo)
  local by_point = {}
  for point, flags in mountinfo:gmatch "%S+ %S+ %S+ %S+ (%S+) (%S+)[^\n]*" do
    by_point[point] = flags
  end
  return by_point["/tmp"] or by_point["/"] or ""
end

--- The paths to which a process bound the Unix sockets that it listens on.
---@param sockets string its net/unix
---@param descriptors { path: string }[]
---@return string[]
function procfs.listening_paths(sockets, descriptors)
  local own, paths = {}, {}
  for _, descriptor in ipairs(descriptors) do
    own[descriptor.path:match "^socket:%[(%d+)%]$" or ""] = true
  end
  for flags, inode, path in sockets:gmatch "%x+: %x+ %x+ (%x+) %x+ %x+ +(%d+) ([^\n]+)" do
    if own[inode] and tonumber(flags, 16) & LISTENING ~= 0 then
      table.insert(paths, path)
    end
  end
  return paths
end

return procfs
