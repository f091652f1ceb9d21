-- The manual's command lines, flags and bundle format, against the built jitprof.
local bolt = require "tests.support.bolt"
local command = require "jitprof.command"
local docs = require "tests.support.docs"
local dotnet = require "tests.support.dotnet"
local fs = require "jitprof.fs"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local pod = require "tests.support.pod"
local python = require "tests.support.python"
local receivers = require "tests.support.receiver"
local segments = require "tests.support.segments"
local t = require "tests.support.check"
local task = require "jitprof.task"
local times = require "jitprof.store.times"
local workloads = require "tests.support.workloads"

local SECONDS = "0.3"
local AT_ONCE = 4

---- Finding the lines

-- Returns what pipes into jitprof, the program and its arguments; nil for any other text.
local function split(text)
  text = text:gsub("^%s*%$? *", ""):gsub("^%-%- ", ""):gsub("  .*", ""):gsub("^sudo ", "")
  local pipe, rest = text:match "^(.- | )(jitprof .*)$"
  rest = (rest or text):gsub("^[%w/]*/jitprof ", "jitprof ")
  local program, arguments = rest:match "^(.-jitprof) (.+)$"
  if program == "jitprof" or program == "kubectl jitprof" then
    return pipe or "", program:gsub(" ", "-"), arguments
  end
end

-- For each recipe that refuses a HotSpot JVM, a function that gives the command of its target.
local TARGETS = {
  go = function()
    return { workloads.folder .. "/go/scenes-old", "shares" }
  end,
  node = workloads.burn_node,
  -- A stand-in, since no package has OpenJ9.
  openj9 = function()
    return { workloads.folder .. "/openj9-standin/bin/java", "300" }
  end,
  python = function()
    return python.scene(python.DEBIAN, "shares")
  end,
}

local function kind_of(line)
  local words = line.arguments .. " "
  local has_transport = words:find "%-%-ssh " or words:find "%-%-kube "
  if has_transport or line.program ~= "jitprof" or words:find "^fetch " then
    return "remote"
  elseif words:find "^run bolt " then
    local ends = words:find "%-%-binary %S" or words:find "%-%-status" or words:find "%-%-rollback"
    return ends and "bolt" or "service"
  end
  local recipe = words:match "^run (%S+)" or words:match "^check (%S+)"
  if TARGETS[recipe] then
    return recipe
  end
  return (words:find "dotnet" or words:find "nettrace") and "dotnet" or "local"
end

-- Each different command line as {where, pipe, program, arguments}; of one kind, if that is given.
local function command_lines(kind)
  local lines, seen = {}, {}
  for _, page in ipairs(docs.pages()) do
    for _, texts in ipairs { page.code, docs.spans(page.prose) } do
      for _, text in ipairs(texts) do
        local pipe, program, arguments = split(text)
        local whole = pipe and ("%s%s %s"):format(pipe, program, arguments)
        if whole and not seen[whole] then
          seen[whole] = true
          local where = page.path .. ": " .. whole
          local line = { where = where, pipe = pipe, program = program, arguments = arguments }
          lines[#lines + 1] = (not kind or kind_of(line) == kind) and line or nil
        end
      end
    end
  end
  t.at_least(#lines, 1, kind)
  return lines
end

---- Making them concrete

local PLACEHOLDERS = {
  AFTER = "after.zip",
  APP = "./srv",
  BEFORE = "before.zip",
  BIN = "./srv",
  BUNDLE = "bundle",
  CODE = "1+1",
  COMMAND = "./srv --bench",
  DIR = "folder",
  FILE = "file",
  FOLDER = "fleet",
  INPUT = "bundle",
  N = "5",
  NAME = "java",
  NODE = "node7",
  OPTIONS = "-reorder-blocks=ext-tsp",
  PATH = "/var/tmp/jitprof-api.zip",
  RECIPE = "hotspot",
  STORE = "jitprof",
  TARGET = "--pid 4242",
  URL = "http://localhost:4040",
  VIEW = "total",
}
-- Prose may name a command without its operands.
local OPERANDS = {
  check = "RECIPE",
  diff = "BEFORE AFTER",
  eval = "CODE",
  fetch = "NODE:PATH",
  push = "BUNDLE URL",
  recover = "DIR",
  report = "INPUT",
  run = "RECIPE",
  verify = "BUNDLE",
}

-- The arguments with every optional part, the first of each choice and no placeholder.
local function concrete(line)
  local verb, rest = line.arguments:match "^(%S+)(.*)$"
  if OPERANDS[verb] and (rest == "" or rest:find "^ %-%-") then
    rest = " " .. OPERANDS[verb] .. rest
  end
  rest = rest:gsub(" %[%l+%]", ""):gsub("[][]", ""):gsub("%.%.%.", ""):gsub("…", "")
  return verb .. rest:gsub("|[%l|]+", ""):gsub("%f[%w-]%u+%f[%W]", PLACEHOLDERS)
end

local function with_flags(arguments, flags)
  local before, after = arguments:match "^(.-)( %-%- .*)$"
  return ("%s %s%s"):format(before or arguments, flags, after or "")
end

local function script(path, text)
  fs.write(path, "#!/bin/sh\n" .. text .. "\n")
  fs.set_permissions(path, tonumber("755", 8))
end

-- Returns a function that runs a shell line in a folder. The only ssh, kubectl and oc on its PATH
-- are stand-ins that connect to nothing.
local function new_shell()
  local programs = t.scratch()
  for _, name in ipairs { "jitprof", "kubectl-jitprof" } do
    local link = { "ln", "-s", assert(fs.realpath(jitprof.path)), programs .. "/" .. name }
    t.equal(command.run(link).code, 0)
  end
  for _, name in ipairs { "ssh", "kubectl", "oc" } do
    script(programs .. "/" .. name, ': >"$HOME/client-ran"; exit 255')
  end
  return function(folder, text)
    return command.run({ "bash", "-c", "set -e -o pipefail; " .. text .. "; exit" }, {
      cwd = folder,
      env = receivers.environment { HOME = folder, PATH = programs .. ":" .. os.getenv "PATH" },
    })
  end
end

local function succeed(result, label)
  t.equal(result.code, 0, ("%s\n%s"):format(label or "set-up", result.stderr))
end

-- Shortens a capture, and aims it at the pod `started`, so that no other process is ever profiled.
local function aimed(arguments, started)
  local name, verb = started.namespace .. "/" .. started.name, arguments:match "^%S+"
  arguments = arguments
    :gsub("%-%-pid %d+", "--pid " .. started.pid)
    :gsub("%-%-pod %S+", "--pod " .. name)
    :gsub("%-%-container %S+", "--container " .. started.id)
    :gsub("%-%-annotation %S+", "--annotation io.kubernetes.pod.name=" .. started.name)
    :gsub(" /%S*/", " ./")
  if verb ~= "run" and verb ~= "check" then
    return arguments
  end
  local has_target = false
  for _, flag in ipairs { "--pid", "--pod", "--container", "--annotation", "--" } do
    has_target = has_target or arguments:find(" " .. flag .. " ", 1, true)
  end
  arguments = arguments:gsub(" %-d %S+", "", 1)
  return with_flags(arguments, "-d " .. SECONDS .. (has_target and "" or " --pod " .. name))
end

-- Runs each line in its own copy of the folder `files`, a few at a time, as they mostly wait.
-- `adapt` returns the commands that go before a line, and its final arguments.
local function run_each(kind, files, adapt)
  local shell, waiting, seen, workers = new_shell(), command_lines(kind), {}, {}
  local function run(line)
    local folder = t.scratch()
    local before, arguments = adapt(concrete(line), folder)
    local text = ("%s%s%s %s"):format(before, line.pipe, line.program, arguments)
    succeed(
      shell(folder, ("cp -a %s/. .; %s"):format(files, text)),
      line.where .. "\nrun as: " .. text
    )
  end
  for index = 1, AT_ONCE do
    workers[index] = task.spawn(function()
      while waiting[1] do
        local line = table.remove(waiting)
        local key = line.pipe .. concrete(line)
        if not seen[key] then
          seen[key] = true
          run(line)
        end
      end
    end)
  end
  for _, worker in ipairs(workers) do
    worker:wait()
  end
end

---- The command lines

t.test("the parser accepts every command line, services included", function()
  local shell, folder = new_shell(), t.scratch()
  succeed(command.run { "cp", "-r", "docs/examples/.", folder })
  succeed(shell(folder, "jitprof show native >mine.lua"))
  local function parse(line)
    local arguments = concrete(line):gsub("%-%-binary$", "%0 ./srv")
    return shell(folder, line.program .. " " .. with_flags(arguments, "--help"))
  end
  local lines = command_lines()
  t.at_least(#lines, 60)
  for _, line in ipairs(lines) do
    succeed(parse(line), line.where)
  end
  for _, wrong in ipairs { "run auto --no-such-flag", "run no-such-recipe", "no-such-command" } do
    t.equal(parse({ program = "jitprof", arguments = wrong }).code, 2, wrong)
  end
end)

t.test("lines for another machine get as far as a stand-in for ssh or kubectl", function()
  local shell = new_shell()
  for _, line in ipairs(command_lines "remote") do
    local folder = t.scratch()
    local result = shell(folder, line.program .. " " .. concrete(line))
    t.truthy(fs.stat(folder .. "/client-ran"), line.where .. "\n" .. result.stderr)
  end
end)

-- Has the times that the manual asks for, also if the clock passes one of them meanwhile.
local function make_store(path, bundle)
  local model = segments.read(bundle.path)
  for _, time in ipairs { "02:00", "03:00" } do
    local last = times.range(time).from
    for _, start in ipairs {
      last,
      times.range(time, nil, nil, last + 26 * 60 * segments.MINUTE).from,
    } do
      segments.put(path, model, start)
      segments.put(path, model, start - segments.MINUTE)
    end
  end
  segments.put(path, model, times.range("1m").from)
end

t.test("lines for this machine run", function()
  workloads.program "perf"
  local java = workloads.burn_java { seconds = 120 } -- as long as the test may take
  local jvm, files = pod.start { command = java, cpu_quota = 50000 }, t.scratch()
  local bundle = jitprof.sample(150, { "hotspot", "--pid", jvm.pid })
  succeed(command.run({ "zip", "-qr", files .. "/before.zip", "." }, { cwd = bundle.path }))
  succeed(command.run { "cp", "-r", "docs/examples/.", files })
  script(files .. "/server", workloads.burn .. " --seconds 0.2 >&2")
  succeed(new_shell()(
    files,
    ([[
    cp -a %s bundle; cp bundle/perf.data .; cp bundle/perf-*.map perf-1.map; cp before.zip after.zip
    mkdir -p profiles fleet/pods; cp -a bundle fleet/pods/a; cp -a bundle fleet/pods/b
    jitprof show native >mine.lua]]):format(bundle.path)
  ))

  make_store(files .. "/jitprof", bundle)
  fs.write(files .. "/token.txt", "t0ken\n")
  local receiver = receivers.start()

  run_each("local", files, function(arguments, folder)
    if arguments:find "^recover " then
      local cut_off =
        jitprof.start { "run", "hotspot", "--pid", jvm.pid, "-o", folder .. "/folder" }
      cut_off.await "sampling: "
      cut_off.signal "KILL"
      cut_off.wait()
    end
    return "", (aimed(arguments, jvm):gsub("https?://%S+", receiver.url))
  end)
end)

t.test("lines for .NET run", function()
  local started, files = dotnet.pod(), t.scratch()
  local bundle = jitprof.sample(300, { "dotnet", "--mode=rundown", "--pid", started.pid })
  succeed(command.run { "cp", bundle.path .. "/perf.data", files })
  succeed(command.run { "cp", bundle.path .. "/symbols.nettrace", files .. "/trace.nettrace" })
  run_each("dotnet", files, function(arguments)
    return "", aimed(arguments, started)
  end)
end)

for _, recipe in ipairs { "go", "node", "openj9", "python" } do
  t.test(("lines for the recipe %s run"):format(recipe), function()
    local argv = TARGETS[recipe]()
    t.need(fs.stat(argv[1]), argv[1])
    local started = pod.start { command = argv, binds = { python.folder } }
    run_each(recipe, t.scratch(), function(arguments)
      return "", aimed(arguments, started)
    end)
  end)
end

t.test("lines for BOLT run", function()
  bolt.tool "llvm-bolt"
  local files = t.scratch()
  local build = [[
    gcc -O2 -Wl,-q,-soname,libcodec.so.1 -shared -fPIC -o "$1/libcodec.so.1" left.c
    gcc -O2 -Wl,-q,-rpath,'$ORIGIN' -o "$1/srv" main.c right.c "$1/libcodec.so.1"]]
  succeed(command.run({ "sh", "-ec", build, "sh", files }, { cwd = "tests/workloads/bolt" }))
  fs.write(files .. "/file", "no_lbr cpu-clock:\n1 main 0 5000\n1 right_work 0 5000\n")
  run_each("bolt", files, function(arguments)
    arguments = arguments:gsub("/usr/local/lib/", "./")
    local optimise = "jitprof run bolt --state-dir state --binary srv --profile file; "
    return arguments:find "%-%-binary" and "" or optimise,
      with_flags(arguments:gsub("%-%-bench$", "300"), "--state-dir state")
  end)
end)

---- The commands that do not run to their end here

-- Each row gives a pattern for some commands, why they do not run here, the file that covers them,
-- and words that show it in that file. A row without a file is covered by no test.
local ELSEWHERE = {
  { "^make test$", "it runs this test", ".ci/run", "make" },
  { "^make$", "it builds what is tested", "tests/recipes/dist_test.lua", "what plain make builds" },
  { "^make demo$", "it installs packages", "tests/recipes/demo_test.lua", "tests/demo.sh" },
  { "^make dist$", "it writes into the build", "tests/recipes/dist_test.lua", "each .deb has" },
  { "make static LDFLAGS=", "it deletes the build", "tests/recipes/dist_test.lua", "LDFLAGS=" },
  { "sudo make install$", "it changes the host", "tests/recipes/dist_test.lua", "make install" },
  { "^sudo dpkg %-i ", "it changes the host", "tests/recipes/dist_test.lua", "dpkg installs" },
  { "^sudo podman ", "it changes the host", "tests/recipes/dist_test.lua", "the image builds" },
  { "^scp ", "it needs another machine, and only copies a file" },
  { "^kubectl apply ", "it needs a cluster", "tests/recipes/kube_test.lua", "daemonset.yaml" },
  { "^kubectl rollout status ", "it needs a cluster, and only waits for the DaemonSet" },
  { "^kubectl delete pod ", "it needs a cluster, and a helper pod that was left behind" },
  { "^kubectl debug ", "it needs a cluster", "tests/recipes/kubernetes_test.lua", "ephemeral" },
  -- These two tests use kubectl in the place of oc.
  { "^oc debug ", "it needs OpenShift", "tests/recipes/kubernetes_test.lua", "kubectl debug node" },
  { "^oc exec ", "it needs OpenShift", "tests/recipes/kubernetes_test.lua", "streamed in" },
  { "systemctl .*continuous$", "it needs systemd", "tests/vm/continuous_test.lua", "systemctl" },
  { "systemctl .*bolt$", "it needs systemd", "tests/vm/systemd_test.lua", "systemctl" },
  {
    "^java %-agentpath:",
    "the reader completes it",
    "tests/runtime/hotspot/hotspot_agent_test.lua",
    "-agentpath:",
  },
  {
    "&& perf report ",
    "it is interactive; the test runs `perf script` with the same maps",
    "tests/runtime/hotspot/hotspot_outside_test.lua",
    "--max-stack 2048",
  },
  { "^perf annotate ", "it is interactive", "tests/recipes/output_test.lua", "perf annotate" },
  { "^go tool pprof %-http ", "it never ends", "tests/recipes/pprof_test.lua", '"pprof"' },
  { "^go tool pprof %-top ", "it needs two pods", "tests/recipes/pprof_test.lua", "-tagfocus=pod" },

  -- jitprof's own lines of these kinds are parsed above, and those for another machine are started.
  { "^jitprof .*%-%-ssh ", "it needs a server", "tests/recipes/ssh_test.lua", "--ssh" },
  { "^jitprof fetch", "it needs a server", "tests/recipes/ssh_test.lua", "fetch" },
  { "^jitprof .*%-%-kube", "it needs a cluster", "tests/recipes/kube_test.lua", "--kube" },
  { "^kubectl.jitprof ", "it needs a cluster", "tests/recipes/kube_test.lua", "kubectl jitprof" },
  { "^jitprof run bolt ", "the service never ends", "tests/recipes/bolt_service_test.lua", "bolt" },
}

-- Prose also names programs and parts of commands. Spans like these are whole commands.
local WHOLE_SPANS = { "sudo ", "^systemctl %l+ ", "^kubectl debug .* %-", "^kubectl delete " }

local function commands_not_run()
  local commands = {}
  for _, page in ipairs(docs.pages()) do
    local texts = docs.shell_commands(page)
    for _, span in ipairs(docs.spans(page.prose)) do
      for _, pattern in ipairs(WHOLE_SPANS) do
        if span:find(pattern) and not span:find "%-%-sudo" then
          table.insert(texts, span)
        end
      end
    end
    for _, text in ipairs(texts) do
      if not split(text) then
        commands[text] = true
      end
    end
  end
  for _, line in ipairs(command_lines()) do
    local kind = kind_of(line)
    if kind == "remote" or kind == "service" then
      commands[line.program .. " " .. line.arguments] = true
    end
  end
  return commands
end

t.test("every other command is listed, with the reason and the test that covers it", function()
  local commands, listed = commands_not_run(), {}
  for _, row in ipairs(ELSEWHERE) do
    local pattern, _, file, words = table.unpack(row)
    local is_in_manual = false
    for text in pairs(commands) do
      if text:find(pattern) then
        listed[text], is_in_manual = true, true
      end
    end
    t.truthy(is_in_manual, "the manual has a command like " .. pattern)
    t.truthy(not file or assert(fs.read(file)):find(words, 1, true), pattern .. " is covered")
  end
  t.equal(docs.missing(commands, listed), {}, "neither run nor listed in ELSEWHERE")
end)

t.test("make knows every target that the manual names", function()
  local named, known = {}, {}
  for _, page in ipairs(docs.pages()) do
    for _, texts in ipairs { docs.shell_commands(page), docs.spans(page.prose) } do
      for target in table.concat(texts, "\n"):gmatch "%f[%w]make (%l[%l%d-]*)" do
        named[target] = true
      end
    end
  end
  -- This prints the rules and builds nothing, since it asks about a file that has no rule.
  local rules = command.run(
    { "make", "--print-data-base", "--question", "LICENSE" },
    { env = { MAKEFLAGS = false } }
  )
  for target in rules.stdout:gmatch "\n(%l[%l%d-]*):" do
    known[target] = true
  end
  t.truthy(named.demo)
  t.equal(docs.missing(named, known), {})
end)

---- Flags that stand alone

-- Of node, perf, runc, podman and sysboostd.
local OTHER_FLAGS = [[
  --interpreted-frames-native-stack --perf-basic-prof --perf-prof --call-graph --threads --root
  --no-cache --platform --gen-bolt --cpu-seconds --cpu-prof --heap-prof
]]
-- Where the manual shows how a recipe's option is spelt.
local PATTERN_FLAGS = "--name --no-name"

local function add_flags(set, text)
  for flag in text:gmatch "%f[%w-]%-%-%l[%l%d-]*" do
    set[flag] = true
  end
  return set
end

t.test("the manual names every flag of --help, and no other", function()
  local offered, named, anywhere = add_flags({}, "--help --help-all --version"), {}, {}
  for verb in jitprof.run({ "--help" }).stdout:gmatch "\n  jitprof (%l+)" do
    add_flags(offered, jitprof.run({ verb, "--help" }).stdout)
  end
  for _, file in ipairs(assert(fs.list "recipes")) do
    add_flags(offered, jitprof.run({ "run", "recipes/" .. file, "--help-all" }).stdout)
  end
  for _, page in ipairs(docs.pages()) do
    add_flags(anywhere, page.text)
    for _, span in ipairs(docs.spans(page.prose)) do
      local first = span:match "^%S+"
      local is_ours = span:find "^%-%-%l"
        or first == "report"
        or fs.stat(("recipes/%s.lua"):format(first))
      add_flags(named, is_ours and span or "")
    end
  end
  t.equal(docs.missing(offered, anywhere), {}, "not in the manual")
  t.equal(docs.missing(named, add_flags(offered, OTHER_FLAGS .. PATTERN_FLAGS)), {}, "no such flag")
end)

---- The bundle format

-- Their keys are the user's or the target's.
local FREE_FORM = { labels = true, extra = true, ns_tids = true }

local function add_words(set, value)
  if type(value) == "string" then
    set.values[value] = true
  elseif type(value) == "table" and value ~= json.null then
    for key, item in pairs(value) do
      set.keys[key] = type(key) == "string" or nil
      add_words(set, not FREE_FORM[key] and item)
    end
  end
end

-- The words between backticks in a section of the page; only in first columns if `names_only`.
local function documented(heading, names_only)
  local page, words = docs.page("docs/bundle.md").prose .. "\n## ", {}
  local start = assert(page:find(heading .. "\n", 1, true))
  local section = page:sub(start, (page:find("\n## ", start, true)))
  for row in section:gmatch(names_only and "\n|([^|]*)" or "\n|([^\n]*)") do
    for word in table.concat(docs.spans(row), " "):gmatch "[%w_.-]+" do
      words[word] = true
    end
  end
  return words
end

-- What the manifest's table names beside keys, and these captures need not give.
local OTHER_VALUES = [[
  complete degraded refused failed null true on-cpu signal output-closed exit exec budget stopped
  error killed stack-copy frame-pointer stub -- --label COMMAND all node pids perf copier_problem
  app ssh unfinished
]]

t.test("bundle.md has exactly the files, keys and columns of real bundles", function()
  local started = dotnet.pod()
  local bundles = {
    jitprof.capture {
      "dotnet",
      "--mode=rundown",
      "--pod",
      started.name,
      "-d1",
      "--keep-last=1",
      "--with-binaries",
    },
    jitprof.capture { "offcpu", "--", "sleep", "0.1" },
    jitprof.capture { "wall", "--", "sleep", "0.1" },
    jitprof.capture { "locks", "--", "sleep", "0.1" },
    jitprof.capture { "alloc", "--", "true" },
    -- Its generated code is left without names, so that the coverage lists a cause.
    jitprof.sample(300, { "native", "--pid", started.pid }),
  }
  local found, files = { keys = {}, values = {} }, {}
  for _, bundle in ipairs(bundles) do
    add_words(found, bundle.manifest)
    for _, name in ipairs(assert(fs.list(bundle.path))) do
      files[name:gsub("^perf%-%d+", "perf-PID")] = true
    end
  end
  local words = documented "## manifest.json"
  t.equal(docs.missing(found.keys, words), {}, "keys that the page lacks")
  for word in OTHER_VALUES:gmatch "%S+" do
    found.values[word] = true
  end
  setmetatable(found.values, { __index = found.keys })
  t.equal(docs.missing(words, found.values), {}, "keys that no manifest has")

  local listed = documented("# The bundle", true)
  t.equal(docs.missing(files, listed), {}, "files that the page lacks")
  -- These traces are kept only when something fails.
  t.equal(
    docs.missing(listed, files),
    { "modules.nettrace", "symbols-start.nettrace" },
    "files that no bundle has"
  )
  for _, name in ipairs { "counters.csv", "symbols.tsv" } do
    local columns = {}
    local header = assert(fs.read(bundles[1].path .. "/" .. name)):match "[^\n]*"
    for column in header:gmatch "[%w_]+" do
      columns[column] = true
    end
    t.equal(documented("## " .. name, true), columns, name)
  end
end)
