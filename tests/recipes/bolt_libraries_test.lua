local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local ownership = require "jitprof.bolt.ownership"
local service = require "tests.support.bolt_service"
local system = require "jitprof.system"
local t = require "tests.support.check"
local task = require "jitprof.task"

local SOURCES = "tests/workloads/bolt/"

local function gcc(...)
  local result = command.run { "gcc", "-O2", ... }
  t.equal(result.code, 0, result.stderr)
end

-- Builds libNAME.so.1.0, and the link libNAME.so.1 by which it is loaded.
local function build_library(folder, name, flag)
  local link = ("%s/lib%s.so.1"):format(folder, name)
  fs.make_directory(folder)
  local soname = ("-Wl,-soname,lib%s.so.1"):format(name)
  gcc("-shared", "-fPIC", soname, flag, "-o", link .. ".0", SOURCES .. name .. ".c")
  fs.set_permissions(link .. ".0", tonumber("644", 8))
  command.run { "ln", "-s", link .. ".0", link }
  local path = assert(fs.realpath(link))
  return { path = path, link = link, folder = folder, original = fs.sha256(path) }
end

-- The program in bin/, its own library `left` in lib/, and `right` somewhere else.
local function installed(left_flag)
  local site, home = service.site(), assert(fs.realpath(t.scratch()))
  site.left = build_library(home .. "/lib", "left", left_flag or "-Wl,-q")
  site.right = build_library(t.scratch(), "right", "-Wl,-q")
  site.path = home .. "/bin/program"
  fs.make_directory(home .. "/bin")
  local search = "-Wl,-q,-rpath,$ORIGIN/../lib:" .. site.right.folder
  gcc("-o", site.path, SOURCES .. "main.c", site.left.link, site.right.link, search)
  site.original = fs.sha256(site.path)
  return site
end

local function is_original(library)
  return fs.sha256(library.path) == library.original
end

local function status_of(site, path)
  for _, app in ipairs(json.decode(site:command("--status", "--json").stdout).apps) do
    if app.path == path then
      return app
    end
  end
  return {}
end

local function await_state(site, path, state)
  local reached = task.poll(120, 0.2, function()
    return status_of(site, path).state == state
  end)
  t.truthy(reached, json.encode(status_of(site, path)))
end

local function once(site, ...)
  return site:command("--binary", site.path, "--skip-comparison", ...)
end

local function check(site, ...)
  local result = jitprof.run { "check", "bolt", "--state-dir", site.state, ... }
  t.equal(result.code, 0, result.stderr)
  return result.stdout
end

t.test("one-shot: its own library is taken, another only when named, and all go back", function()
  local site = installed()
  local expected = command.run({ site.path, "1" }).stdout
  local result = once(site, "--verify-command", "{} 1", "--", site.path, "300")
  t.equal({ result.code, result.stdout }, { 0, expected }, result.stderr)
  t.equal(
    { site:is_original(), is_original(site.left), is_original(site.right) },
    { false, false, true }
  )
  t.equal(fs.readlink(site.left.link), site.left.link .. ".0")
  t.equal(status_of(site, site.left.path).programs, { site.path })
  if system.uname().machine == "x86_64" then
    t.contains(fs.read(status_of(site, site.left.path).profile), " 1 step/") -- a branch to it
  end
  for _, said in ipairs {
    result.stderr,
    site:command("--status").stdout,
    check(site, "--binary", site.path, "--", "true"),
  } do
    t.contains(said, "% is in " .. site.right.path)
    t.contains(said, "out-of-reach")
    t.lacks(said, "% is in " .. site.left.path)
  end

  result = once(site, "--sample", "--libraries", site.right.link, "--", site.path, "400")
  t.equal(result.code, 0, result.stderr)
  t.equal({ status_of(site, site.left.path).generation, is_original(site.right) }, { 2, false })
  t.equal(command.run({ site.path, "1" }).stdout, expected)

  t.equal(site:command("--rollback", "program").code, 0)
  t.equal(
    { site:is_original(), is_original(site.left), is_original(site.right) },
    { true, true, true }
  )
  t.equal(fs.readlink(site.right.link), site.right.link .. ".0")
end)

t.test(
  "a library's result that cannot be loaded, or fails the verify command, stays out",
  function()
    local site, folder = installed(), t.scratch()
    local function left_after(...)
      local result = once(site, "--sample", ...)
      t.truthy(is_original(site.left), result.stderr)
      return { result.code, status_of(site, site.left.path).problem.code }
    end
    local same = ("sh -c '{} 1 && ! grep -q bolt_info %s'"):format(site.left.link)
    t.equal(left_after("--verify-command", same, "--", site.path, "400"), { 0, "verify-failed" })

    -- A stand-in for BOLT, which marks the library's result as being for another machine.
    local script = [[#!/bin/sh
%s "$@" || exit
case "$1" in *libleft*) ;; *) exit 0 ;; esac
while [ "$1" != -o ]; do shift; done
printf '\010' | dd of="$2" bs=1 seek=18 conv=notrunc 2>/dev/null
]]
    fs.write(folder .. "/llvm-bolt", script:format(bolt.tool "llvm-bolt"), tonumber("755", 8))
    t.equal(
      left_after("--bolt-dir", folder, "--libraries", site.left.path, "--", site.path, "400"),
      { 1, "cannot-start" }
    )
  end
)

t.test("check samples a running program, and says how to relink its library", function()
  local site = installed "-O2"
  site:work(600)
  local said
  t.truthy(task.poll(60, 0, function() -- a starved program gives too few samples at first
    said = check(site, "--binary", site.path, "--", "true")
    return said:find "out%-of%-reach"
  end))
  t.contains(said, "% is in " .. site.left.path)
  t.contains(said, "-Wl,-q")
  t.equal(fs.stat(site.state), nil)
  t.equal(once(site, "--libraries", "/no/such.so", "--", "true").code, 2)
end)

t.test("the service takes a library, watches it for crashes, and obeys LIBRARIES", function()
  local site = installed()
  local function configure(libraries)
    return site:configure({}, { COLLECTOR_DUMP_DATA_THRESHOLD = 3, LIBRARIES = libraries })
  end
  local running = configure(site.right.link):serve()
  local load = site:work(600)
  await_state(site, site.left.path, "due")
  await_state(site, site.right.path, "due")
  load.stop()
  await_state(site, site.left.path, "optimised")
  await_state(site, site.right.path, "optimised")
  configure ""
  running.signal "HUP"
  running.await "reloaded"
  t.truthy(is_original(site.right))
  service.stop(running)
  t.equal(
    { site:is_original(), is_original(site.left), is_original(site.right) },
    { true, true, true }
  )

  running = site:serve()
  await_state(site, site.left.path, "optimised")
  site:work(600).child:signal "SEGV"
  await_state(site, site.left.path, "crashed")
  t.truthy(is_original(site.left))
  service.stop(running)
end)

t.test("a library is not the program's own if anything else may load it", function()
  local site = installed()
  local left, home = site.left.path, site.path:match "^(.*)/bin/"
  t.equal(ownership.doubt(left, site.path), nil)
  t.truthy(ownership.doubt(site.right.path, site.path))
  for _, prefix in ipairs { "", "/usr", "/usr/local", "/opt", "/home/me", "/home/me/.local" } do
    t.truthy(ownership.doubt(prefix .. "/lib/libx.so", prefix .. "/bin/x"), prefix)
  end

  command.run { "chown", "1", left }
  t.truthy(ownership.doubt(left, site.path))
  command.run { "chown", "0", left }

  local middle, tool = home .. "/lib/libmiddle.so", home .. "/bin/tool"
  fs.write(home .. "/empty.c", "int main(void) { return 0; }\n")
  gcc("-shared", "-fPIC", "-o", middle, home .. "/empty.c", "-Wl,--no-as-needed", site.left.link)
  gcc("-o", tool, home .. "/empty.c")
  t.equal(ownership.doubt(left, site.path), nil)
  gcc("-o", tool, home .. "/empty.c", "-Wl,--no-as-needed,-rpath-link," .. home .. "/lib", middle)
  t.contains(ownership.doubt(left, site.path), tool)
end)
