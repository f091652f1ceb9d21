-- The launcher's rules are checked against a real `java`; the VM's come from OpenJ9's source.
local advice = require "jitprof.runtime.openj9.advice"
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local jar = require "jitprof.runtime.openj9.jar"
local options = require "jitprof.runtime.openj9.options"
local process = require "jitprof.process"
local t = require "tests.support.check"
local words = require "jitprof.runtime.openj9.words"
local workloads = require "tests.support.workloads"

local LONG = "-Dlong=" .. ("x"):rep(100)

local function list(folder, arguments, variables)
  local root <close> = process.self():root()
  local found, unread = options.list {
    arguments = { "java", table.unpack(arguments) },
    environment = table.concat(variables or {}, "\0"),
    cwd = folder,
    root = root,
    jdk = { libraries = folder .. "/default" },
  }
  local texts = {}
  for index, option in ipairs(found) do
    texts[index] = option.text
  end
  return texts, unread
end

local function make_jar(folder)
  fs.write(folder .. "/manifest", "IBM-Java-Options: -D2 " .. LONG .. "\n")
  local argv = { workloads.java(17, "jar"), "cfm", folder .. "/app.jar", folder .. "/manifest" }
  t.equal(command.run(argv).code, 0)
  return assert(fs.read(folder .. "/app.jar"))
end

t.test("every source is read, in OpenJ9's order", function()
  local folder = t.scratch()
  fs.write(folder .. "/app.jar", "#!/bin/sh\nexec java -jar $0\n" .. make_jar(folder))
  fs.write(folder .. "/options.default", "-D1\n")
  fs.write(folder .. "/file", "-D8\n-Xoptionsfile=file\n")
  fs.write(folder .. "/args", "-cp -jar -D9 -jar app.jar -Dapplication")
  local texts, unread = list(
    folder,
    { "-Xservice=-Dlost", "-Xservice=-D11", "-Xoptionsfile=file", "@args", "-Dapplication" },
    {
      "_JAVA_OPTIONS=-D10",
      "JDK_JAVA_OPTIONS='-D7'",
      "IBM_JAVA_OPTIONS=-D6",
      "OPENJ9_JAVA_OPTIONS=-D5",
      "JAVA_TOOL_OPTIONS=-D4",
      "IBM_MIXED_MODE_THRESHOLD=3",
    }
  )
  t.equal(
    table.concat(texts, " "),
    ("-D1 -D2 %s -Xjit:count=3 -D4 -D5 -D6 -D7 -Xservice=-Dlost -Xservice=-D11 "):format(LONG)
      .. "-D8 -Xoptionsfile=file -cp -D9 -jar -D10 -D11"
  )
  t.equal(unread, {})
end)

t.test("a file that is missing, endless or too large is named", function()
  local folder = t.scratch()
  fs.write(folder .. "/large", ("-Da\n"):rep(1 << 19))
  local texts, unread = list(folder, { "@missing", "-Xoptionsfile=/dev/zero", "@large", "-Db" })
  t.equal(texts, { "-Db" })
  t.equal(unread, { "missing", "large", "/dev/zero" })
end)

t.test("options files and variables: BOM, CRLF, comments, quotes, continuations", function()
  t.equal(
    words.of_file(
      "\239\187\191-Da\r\n # -Db\r\n\r\n" .. '-Xjit:x, \\\r\n  y -Dc=it\'s  -Df="g -h" \r-Di'
    ),
    { "-Da", "-Xjit:x,y", "-Dc=it's", "-Df=g -h", "-Di" }
  )
  t.equal(words.of_line "-Da=it's -Xint -Db=it's", { "-Da=it's", "-Xint", "-Db=it's" })
  t.equal(words.of_line ' -Da="b \\" -Xint"  -Dc', { "-Da=b  -Xint", "-Dc" })
end)

t.test("an argument file splits as the java launcher splits it", function()
  local path = t.scratch() .. "/args"
  local text = '-Dt.a=1 # -Dt.b=2\r\n"-Dt.c=x y"\t-Dt.d=\'"#\'z\n-Dt.e="p\\\n   q" -Dt.f=a\\b\n'
  fs.write(path, text)
  local shown =
    command.run { workloads.java(), "@" .. path, "-XshowSettings:properties", "-version" }
  local expected = {}
  for name, value in shown.stderr:gmatch " (t%.%a) = ([^\n]*)" do
    table.insert(expected, ("-D%s=%s"):format(name, value))
  end
  t.equal(#expected, 5)
  t.equal(words.of_file(text, true), expected)
end)

t.test("the advice fits the version and the winning options", function()
  for _, case in ipairs {
    { "0.35.0", "-Xjit:count=0", "^nil; %-XX:%+PerfTool, for" },
    { "0.33.1", "", "^nil; %-Xjit:perfTool, for" },
    { "0.33.1", "-Xjit:a -Xjit:b=50%", "^nil; %-Xjit:perfTool,b=50%% in place" },
    { "0.33.1", "-XX:+PerfTool", "needs OpenJ9 0.35; %-Xjit:perfTool" },
    { false, "-Xjit:a", "%-XX:%+PerfTool.*before OpenJ9 0.35: %-Xjit:perfTool,a " },
    { "0.46.0", "-XX:+PerfTool -XX:-PerfTool", "turns it off; .* in place of %-XX:%-PerfTool" },
    { "0.46.0", "-Xjit:perfTool -XX:-PerfTool", "was asked.*writable /tmp" },
    { "0.46.0", "-Xjit:perfTool -Xjit:a -XX:+MergeCompilerOptions", "was asked" },
    { "0.35.0", "-Xjit:perfTool -Xjit:a -XX:+MergeCompilerOptions", "overridden" },
    { "0.46.0", "-Xjit:exclude={a,perfTool,b}", "^nil" },
    { "0.46.0", "-XX:+PerfTool -Xint", "compiler off.*without %-Xint" },
  } do
    local given = {}
    for text in case[2]:gmatch "%S+" do
      table.insert(given, { text = text, source = "here" })
    end
    local said = ("%s; %s"):format(advice.explain(given, case[1] or nil))
    t.truthy(said:find(case[3]), case[2] .. " gave " .. said)
  end
end)

t.test("damaged jars and random text raise nothing", function()
  local whole, read = make_jar(t.scratch()), 0
  math.randomseed(9)
  for _ = 1, 1000 do
    local at = math.random(#whole)
    local file <close> = fs.temporary()
    file:write(whole:sub(1, at - 1) .. string.char(math.random(0, 255)) .. whole:sub(at + 1))
    read = read + (jar.manifest(file) and 1 or 0)
    local text = ("."):rep(20):gsub(".", function()
      local index = math.random(10)
      return ("\"'\\#- \r\n@a"):sub(index, index)
    end)
    for _, split in pairs(words) do
      t.at_most(#split(text), 20)
    end
  end
  t.truthy(read > 100 and read < 1000)
end)
