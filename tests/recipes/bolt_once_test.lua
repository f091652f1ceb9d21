local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local service = require "tests.support.bolt_service"
local t = require "tests.support.check"

local function once(site, ...)
  return site:command("--binary", site.path, ...)
end

t.test("the one-shot form keeps its result, builds on it, and rolls back bit for bit", function()
  local site = service.site()
  local expected = command.run({ site.path, "1" }).stdout
  for generation = 1, 2 do
    local line = { "--verify-command", "{} 1", "--", "sh", "-c", site.path .. " 30" }
    local result = once(site, "--skip-comparison", table.unpack(line))
    t.equal({ result.code, result.stdout }, { 0, expected }, result.stderr)
    t.equal({ site:status().state, site:status().generation }, { "optimised", generation })
    t.equal(command.run({ site.path, "1" }).stdout, expected)
  end
  t.equal(site:is_original(), false)
  t.equal(site:command("--rollback").code, 0)
  t.truthy(site:is_original())
end)

t.test("what cannot work is said before the command runs", function()
  for flag, remedy in pairs { ["-O2"] = "-Wl,-q", ["-s"] = "strip" } do
    local site = service.site { flag }
    local result = once(site, "--", site.path, "1")
    t.equal({ result.code, result.stdout }, { 3, "" })
    t.contains(result.stderr, remedy)
  end
end)

t.test("check says what stands in the way of either form, and changes nothing", function()
  local good, stripped = service.site(), service.site { "-s" }
  local function check(...)
    local result = jitprof.run { "check", "bolt", "--state-dir", good.state, ... }
    return { result.code, result.stdout:match "^(%a+) [^\n]-%(([%a-]+)%)\n" }
  end
  t.equal(check("--binary", good.path, "--", good.path), { 0 })
  t.equal(check("--binary", stripped.path, "--", "true"), { 3, "refused", "binary-stripped" })
  t.equal(check("--binary", good.path), { 2 })
  t.equal(check("--config", good:configure().config), { 0 })
  t.equal(check("--config", good.config, "--bolt-dir", "/none"), { 3, "refused", "bolt-missing" })
  t.equal(check("--config", stripped:configure().config), { 3, "refused", "binary-stripped" })
  good:configure(
    {},
    {},
    "[other]\nCOLLECTOR_DUMP_DATA_THRESHOLD = 12\nFULL_PATH = " .. stripped.path
  )
  t.equal(check("--config", good.config), { 0, "warning", "binary-stripped" })
  t.equal({ fs.stat(good.state) or false, fs.stat(good.profiles) or false }, { false, false })
end)

t.test("a command that never runs the binary, or a failed check, changes nothing", function()
  local site = service.site()
  t.contains(once(site, "--", "true").stderr, "only 0 samples")
  t.equal(once(site, "--verify-command", "false {}", "--", site.path, "200").code, 1)
  t.truthy(site:is_original())
  t.equal(
    { once(site).code, site:command("--", "true").code, once(site, "--status").code },
    { 2, 2, 2 }
  )
end)

t.test("--profile, the flags that stand for keys, and the command that undoes it all", function()
  local site, folder = service.site { "-g", "-Wl,-q" }, t.scratch()
  site.state = folder .. "/the state"
  fs.write(folder .. "/p.fdata", "no_lbr cycles:\n1 scramble 0 500\n")
  command.run { "ln", "-s", bolt.tool "llvm-bolt", folder .. "/llvm-bolt" }
  local function optimise(...)
    return once(site, "--profile", folder .. "/p.fdata", "--bolt-dir", folder, ...)
  end
  local rejected = optimise("--benchmark-command", "false {}", "--log-level", "ERROR")
  t.equal({ rejected.code, site:status().problem.code }, { 1, "benchmark-failed" })
  t.lacks(rejected.stderr, "running BOLT")
  t.contains(optimise("--benchmark-command", "false {}").stderr, "running BOLT")

  local result = optimise("--bolt-options=-icf=1", "--update-debug-info")
  t.equal(result.code, 0, result.stderr)
  local described = command.run({ "readelf", "-SW", "-p", ".note.bolt_info", site.path }).stdout
  for _, part in ipairs { folder .. "/llvm-bolt", "-icf=1", ".debug_info" } do
    t.contains(described, part)
  end
  command.run { "sh", "-c", jitprof.path .. result.stderr:match "to undo it: jitprof([^\n]*)" }
  t.truthy(site:is_original())
end)

t.test("-F sets the rate, and wrong values of flags are refused", function()
  local site = service.site()
  t.contains(once(site, "-F", 10, "--", site.path, "0.3s").stderr, "samples fell in")
  for _, flag in ipairs { "-F0", "--bolt-options='", "--verify-command=", "--log-level=LOUD" } do
    t.equal(once(site, flag, "--", "true").code, 2, flag)
  end
end)

t.test("--status and --rollback fail on a state that cannot be read", function()
  local state = t.scratch()
  fs.make_directory(state .. "/srv")
  fs.write(state .. "/srv/state.json", "{")
  for _, form in ipairs { { "--status" }, { "--status", "--json" }, { "--rollback" } } do
    local result = jitprof.run { "run", "bolt", "--state-dir", state, table.unpack(form) }
    t.equal(result.code, 1, form[1])
    t.contains(result.stderr, "is damaged")
    t.lacks(result.stderr, "no binary is known")
  end
end)
