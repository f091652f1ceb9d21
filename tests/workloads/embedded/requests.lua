-- requests.lua ROUNDS SEED: writes a web server's log, parses it, filters it with rules that it
-- compiles, and ranks the pages. Prints a digest, and on stderr the CPU seconds that it used.
local rounds, seed = ...
local REQUESTS, RULES = 4000, 100
local METHODS, STATUSES = { "GET", "GET", "POST", "PUT" }, { 200, 200, 200, 304, 404, 500 }

local function write_log()
  for _ = 1, REQUESTS do
    local method, status = METHODS[math.random(#METHODS)], STATUSES[math.random(#STATUSES)]
    local page, user, seconds = math.random(300), math.random(5000), math.random() * 2
    coroutine.yield(("%s /shop/%d?user=%d %d %.3f"):format(method, page, user, status, seconds))
  end
end

local function parse(line)
  local method, path, query, status, seconds = line:match "^(%u+) ([^?]+)%?(%S+) (%d+) (%S+)$"
  local request = { method = method:lower(), path = path }
  request.status, request.seconds = tonumber(status), tonumber(seconds)
  for key, value in query:gmatch "(%w+)=(%w+)" do
    request[key] = tonumber(value)
  end
  return request
end

local function compile_rules()
  local rules = {}
  for index = 1, RULES do
    local source = "local r = ... return r.status < %d and r.user %% %d ~= 0 or r.method == 'put'"
    rules[index] = assert(load(source:format(math.random(300, 600), math.random(2, 9))))
  end
  return rules
end

local function report()
  local rules, by_path, pages = compile_rules(), {}, {}
  for line in coroutine.wrap(write_log) do
    local request = parse(line)
    if rules[math.random(RULES)](request) then
      if not by_path[request.path] then
        by_path[request.path] = { path = request.path }
        table.insert(pages, by_path[request.path])
      end
      table.insert(by_path[request.path], request.seconds)
    end
  end
  local lines = {}
  for index, page in ipairs(pages) do
    table.sort(page)
    lines[index] = page.path:gsub("/", ".") .. " " .. #page .. " " .. page[(#page + 1) // 2]
  end
  table.sort(lines)
  return table.concat(lines, "\n")
end

math.randomseed(tonumber(seed))
local digest = 0
for _ = 1, tonumber(rounds) do
  for _, code in utf8.codes(report()) do
    digest = digest * 131 + code
  end
end
print(("digest %016x"):format(digest))
io.stderr:write(("cpu %.6f\n"):format(os.clock()))
