local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local service = require "tests.support.bolt_service"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local OLD_FOLDER = workloads.tools .. "/bolt16/usr/lib/llvm-16/bin"

local function profile()
  local path = t.scratch() .. "/p.fdata"
  fs.write(path, "no_lbr cycles:\n1 scramble 0 500\n1 main 0 5\n")
  return path
end

t.test("BOLT 16 works with the default options, and is kept from GCC's split functions", function()
  t.need(fs.stat(OLD_FOLDER .. "/llvm-bolt"), "bolt-16")
  local site = service.site()
  local expected = command.run { site.path, "1" }
  local result =
    site:command("--binary", site.path, "--profile", profile(), "--bolt-dir", OLD_FOLDER)
  t.equal({ result.code, site:is_original() }, { 0, false }, result.stderr)
  t.equal(command.run { site.path, "1" }, expected)
  t.contains(result.stderr, "partly_cold.cold/1, partly_cold/1")
  t.equal(site:command("--rollback").code, 0)
  t.truthy(site:is_original())
end)

t.test("a restarted service tries a failed attempt again if BOLT is another", function()
  local site, folder = service.site(), t.scratch()
  local function install(body)
    fs.write(folder .. "/llvm-bolt", "#!/bin/sh\n" .. body .. "\n", tonumber("755", 8))
  end
  site:configure({}, { DEFAULT_PROFILE = profile(), BOLT_DIR = folder })
  install "echo BOLT-ERROR: too old; exit 1"
  local running = site:serve()
  running.await "BOLT-ERROR: too old"
  install(('exec %s "$@"'):format(bolt.tool "llvm-bolt"))
  running.signal "TERM"
  running.wait()
  site:serve().await "generation 1 is active"
end)
