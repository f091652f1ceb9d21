local command_line = require "jitprof.bolt.command_line"
local config = require "jitprof.bolt.config"
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local t = require "tests.support.check"

local SHELL, ENV = fs.realpath "/bin/sh", fs.realpath "/usr/bin/env"
local SAMPLE = [[
# 公共配置
[general]
LOG_LEVEL = DEBUG
COLLECTOR_SAMPLING_STRATEGY = 1
COLLECTOR_HIGH_LOAD_THRESHOLD = 150
COLLECTOR_SAMPLING_PERIOD = 200
COLLECTOR_SAMPLING_FREQ = 999
COLLECTOR_DATA_AGING_TIME = 7000
TUNER_TOOL = "bolt"
TUNER_CHECK_PERIOD = 300
TUNER_PROFILE_DIR = /srv/profiles/
TUNER_OPTIMIZING_STRATEGY = 1
TUNER_OPTIMIZING_CONDITION = 2

[python3.11]
FULL_PATH = /bin/sh
DEFAULT_PROFILE = /usr/bin/env
COLLECTOR_DUMP_DATA_THRESHOLD = 60000
BOLT_DIR = /opt/bolt
BOLT_OPTIONS = "-reorder-blocks=cache+  -icf=1"
UPDATE_DEBUG_INFO = 1
VERIFY_COMMAND = sh -c 'true ; echo # kept'
BENCHMARK_COMMAND = "./load --rounds 3"

[env]
FULL_PATH = /usr/bin/env
DEFAULT_PROFILE =
COLLECTOR_DUMP_DATA_THRESHOLD = 10
]]
local EXPECTED = {
  general = {
    log_level = "DEBUG",
    sample_always = false,
    high_load = 150,
    sampling_period_ms = 200,
    frequency = 999,
    aging_ms = 7000,
    tool = "bolt",
    check_period_ms = 300,
    profile_dir = "/srv/profiles",
    repeats = true,
    when_exited = true,
    when_idle = true,
  },
  apps = {
    {
      name = "python3.11",
      path = SHELL,
      default_profile = ENV,
      threshold = 60000,
      bolt_dir = "/opt/bolt",
      bolt_options = { "-reorder-blocks=cache+", "-icf=1" },
      update_debug_info = true,
      verify_command = "sh -c 'true ; echo # kept'",
      benchmark_command = "./load --rounds 3",
    },
    { name = "env", path = ENV, threshold = 10 },
  },
  problems = {},
  warnings = {},
}

local path
local function read(contents)
  path = path and fs.stat(path) and path or t.scratch() .. "/dfot.ini"
  fs.write(path, contents)
  return config.read(path)
end

local function utf16(text, unit)
  return (
    text:gsub(utf8.charpattern, function(character)
      return string.pack(unit, utf8.codepoint(character))
    end)
  )
end

t.test("every key is read, however the file was saved", function()
  for name, contents in pairs {
    plain = SAMPLE,
    bom = "\u{feff}" .. SAMPLE,
    crlf = SAMPLE:gsub("\n", "\r\n"),
    cr = SAMPLE:gsub("\n", "\r"),
    little_endian = utf16("\u{feff}" .. SAMPLE, "<I2"),
    big_endian = utf16("\u{feff}" .. SAMPLE, ">I2"),
    lower_case = SAMPLE:lower(),
    header_case = SAMPLE:gsub("%[general%]", "[ General ]"),
    spaces = SAMPLE:gsub("\n", " \t\n\n  "),
    tight = SAMPLE:gsub(" = ", "="),
    comments = SAMPLE:gsub("\n", " # it's a note\n"),
    no_last_newline = SAMPLE:sub(1, -2),
    pasted_twice = SAMPLE .. SAMPLE,
  } do
    t.equal(read(contents), EXPECTED, name)
  end
end)

t.test("a value keeps every character", function()
  for _, name in ipairs {
    "Bob’s",
    "“a”",
    "a\u{3000}b",
    "a\u{a0}b",
    "a＝b",
    "a\u{200b}",
    "a\u{feff}",
  } do
    local file = t.scratch() .. "/" .. name
    fs.write(file, "")
    local settings = ("[a]\nCOLLECTOR_DUMP_DATA_THRESHOLD = 5\nFULL_PATH = %s\n"):format(file)
    t.equal(read(settings).apps[1].path, file)
    t.equal(read(utf16("\u{feff}" .. settings, ">I2")).apps[1].path, file)
  end
  t.equal(read('TUNER_PROFILE_DIR = "/a "').general.profile_dir, "/a ")
end)

t.test("an encoding is never guessed, and the first line that is not UTF-8 is named", function()
  for contents, line in pairs {
    [utf16(SAMPLE, "<I2")] = 1,
    ["[general]\r\n\r\n; \xb9\xab\xb9\xb2\r\n"] = 3,
    ["\nTUNER_PROFILE_DIR = /caf\xe9\n"] = 2,
    ["\nTUNER_PROFILE_DIR = /a\0b"] = 2,
    [utf16("\u{feff}\n# ", "<I2") .. "\0\xd8"] = 2,
    [utf16("\u{feff}\n\n# ", "<I2") .. "x"] = 3,
  } do
    local failure = t.raises(function()
      read(contents)
    end, "bad-config")
    t.contains(failure.message, ("dfot.ini:%d: this line is not UTF-8"):format(line))
  end
end)

t.test("absent keys take D-FOT's values, and each condition has its meaning", function()
  local general = read("").general
  t.equal(general, config.defaults())
  t.equal(
    { general.frequency, general.profile_dir, general.aging_ms },
    { 4000, "/etc/dfot", 3600000 }
  )
  for value, expected in pairs { [0] = { true, false }, { false, true }, { true, true } } do
    general = read("[general]\nTUNER_OPTIMIZING_CONDITION = " .. value).general
    t.equal({ general.when_exited, general.when_idle }, expected)
  end
end)

t.test("a bad general setting is a usage error with its file, line and key", function()
  for _, line in ipairs {
    "LOG_LEVEL = LOUD",
    "COLLECTOR_SAMPLING_STRATEGY = 2",
    "COLLECTOR_HIGH_LOAD_THRESHOLD = -1",
    "COLLECTOR_SAMPLING_FREQ = 0",
    "COLLECTOR_SAMPLING_FREQ = 4.000",
    "COLLECTOR_SAMPLING_PERIOD = 5s",
    "COLLECTOR_DATA_AGING_TIME = 99999999999999999999",
    "TUNER_TOOL = propeller",
    "TUNER_CHECK_PERIOD 1000",
    "TUNER_PROFILE_DIR = profiles",
    "TUNER_OPTIMIZING_STRATEGY = twice",
    "TUNER_OPTIMIZING_CONDITION = 3",
  } do
    local _, failure = errors.attempt(read, "[general]\r\n\r\n" .. line)
    t.equal({ failure.code, failure.status }, { "bad-config", 2 }, line)
    t.contains(failure.message, "dfot.ini:3: ")
    t.contains(failure.message, line:match "%S+")
  end
end)

t.test("a file that is absent, a folder or too large is refused", function()
  for _, name in ipairs { t.scratch() .. "/absent", t.scratch(), "/dev/zero" } do
    local _, failure = errors.attempt(config.read, name)
    t.equal({ failure.code, failure.status }, { "unreadable-config", 2 })
    t.contains(failure.message, name)
  end
  t.contains(select(2, errors.attempt(read, ("#"):rep((1 << 20) + 1))).message, "1 MiB")
end)

t.test("a bad app is reported and the others stay", function()
  local own = t.scratch() .. "/srv"
  fs.write(own, "")
  local sound = ("FULL_PATH = %s\nCOLLECTOR_DUMP_DATA_THRESHOLD = 5\n"):format(own)
  for section, expected in pairs {
    ["[a]\nFULL_PATH = /no/such/file"] = ":31: FULL_PATH",
    ["[a]\nFULL_PATH = /usr"] = ":31: FULL_PATH",
    ["[a]\nFULL_PATH ="] = ":30: [a] has no FULL_PATH",
    ["[a]\nFULL_PATH = " .. own] = ":30: [a] has no COLLECTOR_DUMP_DATA_THRESHOLD",
    ["[a]\n" .. sound .. "DEFAULT_PROFILE = /no/such/file"] = ":33: DEFAULT_PROFILE",
    ["[a]\n" .. sound .. 'BOLT_OPTIONS = "-icf=1'] = ":33: BOLT_OPTIONS",
    ["[a]\n" .. sound .. "BOLT_OPTIONS = -o /srv/other"] = ":33: BOLT_OPTIONS",
    ["[a]\n" .. sound .. "VERIFY_COMMAND = one ; two"] = ":33: VERIFY_COMMAND",
    ["[a]\n" .. sound .. "FULL_PATH = /bin/sh"] = ":33: FULL_PATH is already",
    ["[env]\n" .. sound] = ":30: [env] on line 25",
    ["[../a]\n" .. sound] = ":30: [../a] cannot",
    ["[a\27b]\n" .. sound] = ":30: [a\\x1bb] cannot",
    ["[]\n" .. sound] = ":30: [] cannot",
    ["[a\n" .. sound] = ":30: this section's header",
  } do
    local result = read(SAMPLE .. "\n" .. section)
    t.equal({ result.apps, #result.problems }, { EXPECTED.apps, 1 }, section)
    t.contains(result.problems[1].message, expected)
    t.equal(type(result.problems[1].remedy), "string")
  end
end)

t.test("unknown, misplaced and repeated keys are warnings", function()
  local result = read "[general]\nLOG_LEVL = WARN\nBOLT_DIR = /a\nLOG_LEVEL = x\nLOG_LEVEL = error"
  t.equal({ result.general.log_level, #result.warnings }, { "ERROR", 3 })
  t.contains(result.warnings[1], ":2: LOG_LEVL is ignored: did you mean LOG_LEVEL?")
  t.contains(result.warnings[2], ":3: BOLT_DIR is ignored: it belongs in an app's section")
  t.contains(result.warnings[3], ":5: LOG_LEVEL replaces the value on line 4")
end)

t.test("profiles are named with libstdc++'s hash of the path", function()
  for binary, hash in pairs {
    ["/usr/local/mysql/bin/mysqld"] = "0a612364",
    ["/usr/bin/redis-server"] = "b7d78899",
    ["/usr/sbin/nginx"] = "f7d3361b",
    ["/opt/app/bin/srv"] = "b029cf97",
  } do
    local app = { name = "app", path = binary, threshold = 60000 }
    t.equal(
      config.profile_path(config.defaults(), app),
      "/etc/dfot/app_" .. hash .. "_60000.profile"
    )
  end
end)

t.test("commands are split as a shell quotes them, and nothing is expanded", function()
  t.equal(
    command_line.split [[ a\ b "c \" \n" '' d'e\'f $HOME * \; ]],
    { "a b", 'c " \\n', "", "de\\f", "$HOME", "*", ";" }
  )
  t.equal(command_line.split " ", {})
  for command, expected in pairs {
    ["a 'b"] = "never closed",
    ["a\\"] = "backslash",
    ["a && b"] = "needs a shell",
    ["a 2>/dev/null"] = "needs a shell",
  } do
    local words, problem = command_line.split(command)
    t.equal(words, nil)
    t.contains(problem, expected)
  end
end)

t.test("any words survive quoting, and a damaged file is read or refused cleanly", function()
  math.randomseed(7)
  local pieces = { " ", "\n", "\0", "\\", "'", '"', "#", ";", "[", "]", "=", "/", "%", "\xff", "9" }
  local function noise()
    return pieces[math.random(#pieces)] .. pieces[math.random(#pieces)]
  end
  local accepted = 0
  for _ = 1, 500 do
    local first, second = noise(), noise()
    local command = ("'%s' %s"):format(first:gsub("'", [['\'']]), (second:gsub(".", "\\%0")))
    t.equal(command_line.split(command), { first, second })

    local at = math.random(#SAMPLE)
    local damaged = SAMPLE:sub(1, at - 1) .. noise() .. SAMPLE:sub(at + math.random(0, 9))
    local result, failure = errors.attempt(read, damaged)
    for _, problem in ipairs(result and result.problems or { failure }) do
      t.equal(problem.message:find "^%C+:%d+: %C+$", 1, problem.message)
    end
    for _, app in ipairs(result and result.apps or {}) do
      t.equal({ app.name:find "[/%c]", math.type(app.threshold) }, { nil, "integer" })
      accepted = accepted + 1
    end
  end
  t.at_least(accepted, 300)
end)
