-- The manual, help and the editor's stubs, which all come from the annotations.
local annotations = require "jitprof.cli.manual.annotations"
local bpf = require "tests.support.bpf"
local catalogue = require "jitprof.cli.manual.catalogue"
local command = require "jitprof.command"
local embedded = require "jitprof.native.embedded"
local fs = require "jitprof.fs"
local help = require "jitprof.cli.repl.help"
local host = require "tests.support.host"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local process = require "jitprof.process"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local page = dofile "docs/tools/api_page.lua"

t.test("docs/api.md is up to date", function()
  t.truthy(fs.read "docs/api.md" == page, "docs/api.md is stale: run `make docs`")
end)

t.test("the manual has public functions and what they return, and nothing private", function()
  for _, part in ipairs { "`jp.sleep(seconds)`", "`File:lock() -> boolean`", "Stream:" } do
    t.contains(page, part)
  end
  local private = { "capture.finish", "Bundle:open_file", "**waiters**", "scheduler." }
  for _, part in ipairs { "AgentSource", "DotnetPort:identify", table.unpack(private) } do
    t.lacks(page, part)
  end
end)

t.test("an alias may go on over further lines", function()
  local source = '---@alias jitprof.Side\n---| "left"\n---| "right"\n\nreturn {}\n'
  local alias = annotations.read(source, "lua/side.lua", "side").types[1]
  t.equal({ alias.type, alias.text }, { '"left"|"right"', "" })
  t.lacks(page, " ``.")
end)

t.test("every module directly under jitprof is listed as public", function()
  local listed = " " .. table.concat(catalogue.module_names(), " ") .. " "
  for _, file in ipairs(assert(fs.list "lua/jitprof")) do
    local name = file ~= "init.lua" and file:match "^(.*)%.lua$"
    t.contains(listed, name and (" jitprof.%s "):format(name) or "")
  end
end)

t.test("every module function that a stock recipe calls is in the manual", function()
  local listed = {}
  for _, entry in ipairs(catalogue.entries()) do
    listed[entry.name] = true
  end
  for _, file in ipairs(assert(fs.list "recipes")) do
    local source = assert(fs.read("recipes/" .. file))
    for variable, module in source:gmatch 'local (%w+) = require "([%w.]+)"' do
      for key in source:gmatch("%f[%w_.]" .. variable .. "%.([%w_]+) ?[({]") do
        local name = catalogue.short_name(module) .. "." .. key
        t.truthy(listed[name], ("%s calls %s"):format(file, name))
      end
    end
  end
end)

t.test("no two types share a name, which would put the wrong one in the manual", function()
  local home = {}
  for _, path in ipairs(embedded.list "lua/") do
    for _, entry in ipairs(annotations.read(assert(embedded.read(path)), path, "").types) do
      t.equal(home[entry.name] or path, path, entry.name)
      home[entry.name] = path
    end
  end
  t.contains(page, "Attempt:run_bolt()")
end)

t.test("help takes modules, functions, objects and names", function()
  local file <close> = assert(fs.open "README.md")
  t.contains(help.describe(fs), "fs.remove_tree(path)")
  t.contains(help.describe(process.open), "pid: integer")
  t.contains(help.describe(process.self()), "Process:threads()")
  t.contains(help.describe(file), "File:rewind()")
  t.contains(help.describe(file.rewind), "Goes back to the start.")
  t.contains(help.describe "Profile:top", "hottest first")
  t.contains(help.describe "jp.slepe", "did you mean jp.sleep?")
  t.contains(help.describe(print), "no part of jitprof's API")
  for _, entry in ipairs(catalogue.entries()) do
    t.contains(help.describe(entry.name), catalogue.plain(entry.name))
  end
end)

t.test("with the stubs, a language server finds a recipe's mistake and nothing else", function()
  local server = (os.getenv "JITPROF_TOOLS" or "") .. "/luals/bin/lua-language-server"
  t.need(fs.stat(server), "lua-language-server")
  local folder, logs = t.scratch(), t.scratch()
  t.equal(jitprof.run({ "stubs", folder }).code, 0)
  fs.write(folder .. "/right.lua", assert(fs.read "recipes/native.lua"))
  fs.write(folder .. "/wrong.lua", 'require("jitprof.process").self():thraeds()\n')
  local result =
    command.run { server, "--check", folder, "--checklevel=Warning", "--logpath=" .. logs }
  t.contains(result.stdout, "thraeds")
  t.contains(result.stdout, "1 problem")

  fs.write(folder .. "/.luarc.json", "{}")
  t.contains(jitprof.run({ "stubs", folder }).stderr, "was kept")
  t.equal(fs.read(folder .. "/.luarc.json"), "{}")
end)

t.test("every public function raises for wrong arguments and on closed handles", function()
  local alone = { "unshare", "--pid", "--net", "--fork", "--kill-child", "--mount-proc", "true" }
  t.need(command.run(alone).code == 0, "pid and network namespaces")
  table.move(
    { host.path, assert(fs.realpath "tests/support/public_grid.lua") },
    1,
    2,
    #alone,
    alone
  )
  local java = workloads.burn_java { idle = true, flags = { "-XX:-UsePerfData" } }
  local result = command.run(alone, {
    cwd = t.scratch(),
    env = { GRID_JAVA = json.encode(java), GRID_BPF = bpf.compile(bpf.HEAD .. bpf.WATCHER) },
  })
  t.equal(result.code, 0, result.stderr)
  for _, entry in ipairs(catalogue.entries()) do
    if entry.kind == "function" then
      t.contains(result.stdout, "tried " .. entry.name .. "\n")
    end
  end
  t.lacks(result.stdout, "never closed")
  local accepted = {}
  for call in result.stdout:gmatch "accepted ([^\n]*)" do
    table.insert(accepted, call)
  end
  table.sort(accepted)
  -- A task that has ended can still be asked about, and ending something twice is no mistake.
  t.equal(accepted, {
    "DotnetTrace:stop closed",
    "Task:cancel closed",
    "Task:done closed",
    "UndoEntry:dismiss closed",
  })
end)
