-- The project's own checks must be able to fail.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local t = require "tests.support.check"

local function tree(files)
  local root = t.scratch()
  for path, contents in pairs(files) do
    command.run { "mkdir", "-p", root .. "/" .. path:match "^(.*)/" }
    fs.write(root .. "/" .. path, contents)
  end
  command.run { "chmod", "-R", "u+x", root }
  return root
end

local function run(script, root, variables, ...)
  local argv = { "env", table.unpack(variables) }
  table.move({ assert(fs.realpath(script)), ... }, 1, select("#", ...) + 1, #argv + 1, argv)
  return command.run(argv, { cwd = root })
end

t.test("the layer check keeps each runtime in its own folder", function()
  local files = {
    ["docs/architecture.md"] = "| `core/base` | a | libc |\n| `core/perf` | b | runtime |\n"
      .. "| `core/runtime` | c | all of core |\n",
    ["core/base/a.h"] = "// armv8 and JavaScript\n// as the JVM does\nbool is_ruby;\n",
    ["core/perf/b.h"] = '#include "runtime/runtime.h"\n#include "runtime/v8/v.h"\n',
    ["core/runtime/runtime.h"] = '// Ruby\n#include "runtime/ruby/r.h"\n',
    ["core/runtime/v8/v.h"] = '#include "runtime/runtime.h"\n#include "runtime/ruby/r.h"\n',
    ["core/runtime/ruby/r.h"] = '#include "runtime/ruby/agent/s.h"\n#include <zlib.h>\n',
    ["core/runtime/ruby/agent/s.h"] = "#include <stdint.h>\n#include <stdio.h>\n"
      .. '#include "base/a.h"\n',
    ["lua/jitprof/report/web/p.js"] = "let node;\n/^libcoreclr/.test(name);\n",
  }
  local places = {}
  for place in run("tests/lint/layers.sh", tree(files), {}).stderr:gmatch "(%S+): [^\n]*" do
    places[place] = true
  end
  t.equal(places, {
    ["core/base/a.h:2"] = true,
    ["core/base/a.h:3"] = true,
    ["core/perf/b.h:2"] = true,
    ["core/runtime/runtime.h:2"] = true,
    ["core/runtime/v8/v.h:2"] = true,
    ["core/runtime/ruby/agent/s.h:2"] = true,
    ["core/runtime/ruby/agent/s.h:3"] = true,
    ["lua/jitprof/report/web/p.js:2"] = true,
  })
end)

t.test("the layer check names each forbidden use, and no allowed one", function()
  local result = run(
    "tests/lint/layers.sh",
    tree {
      ["docs/architecture.md"] = "| `core/base` | a | libc |\n| `core/perf` | b | base |\n"
        .. "| `core/node` | c | base, perf |\n| `core/bind` | d | all of core |\n",
      ["docs/api.md"] = "## jitprof\n## jitprof.bolt\n## jitprof.internal.x\n",
      ["lua/jitprof/bolt/init.lua"] = "",
      ["lua/jitprof/bolt/store.lua"] = "",
      ["core/node/g.c"] = '#include "base/a.h"\n',
      ["recipes/h.lua"] = 'require "jitprof.bolt"\nrequire "jitprof.bolt.store"\n'
        .. 'pcall(require, "jitprof.native.fs")\nrequire [[jitprof/internal/x]]\n',
      ["core/base/a.h"] = '#include "perf/b.h"\n#include <uv.h>\n#include <stdio.h>\n',
      ["core/perf/b.h"] = '#include "base/a.h"\n#include <lua.h>\n#include "../bind/c.h"\n',
      ["core/bind/c.h"] = '#include "perf/b.h"\n#include <lua.h>\n',
      ["core/extra/d.h"] = "",
      ["lua/jitprof/e.lua"] = 'require "jitprof.native.fs"\nrequire "tests.support.pod"\n',
      ["lua/jitprof/init.lua"] = 'require "jitprof.e"\nrequire "jitprof.moved"\n',
      ["recipes/f.lua"] = 'require "jitprof"\nrequire("jitprof.internal.x")\n',
    },
    {}
  )
  local places = {}
  for place in result.stderr:gmatch "(%S+): [^\n]*" do
    table.insert(places, place)
  end
  table.sort(places)
  t.equal(places, {
    "core/base/a.h:1",
    "core/base/a.h:2",
    "core/extra/",
    "core/perf/b.h:2",
    "core/perf/b.h:3",
    "docs/architecture.md",
    "lua/jitprof/e.lua:2",
    "lua/jitprof/init.lua:2",
    "recipes/f.lua:2",
    "recipes/h.lua:2",
    "recipes/h.lua:3",
    "recipes/h.lua:4",
  })
  t.equal(result.code, 1)
end)

t.test("the totals count test programs that crash, leak or say nothing as failed", function()
  -- Shell scripts stand in for the test programs.
  local files = {
    ["out/tests/host"] = '#!/bin/sh\n. "./$2"\n',
    ["out/t/crash_test"] = "#!/bin/sh\ncat t/printed; exit 139",
    ["t/printed"] = "[ RUN      ] a\n[       OK ] a\n[ RUN      ] b\n",
    ["t/crash_test.c"] = "",
    ["t/mixed.lua"] = "echo '3 passed, 2 failed, 1 skipped'; exit 1",
    ["t/leak.lua"] = "echo '5 passed, 0 failed, 0 skipped'; exit 23",
    ["t/silent.lua"] = "",
  }
  local tests = "TESTS=t/crash_test.c t/mixed.lua t/leak.lua t/silent.lua t/absent.lua"
  local variables = { "MAKE=true", "JOBS=1", "JITPROF_BUILD=out", tests }
  local result = run("tests/run.sh", tree(files), variables, "check")
  t.equal(result.stdout:match "[^\n]*\n$", "9 passed, 6 failed, 1 skipped\n")
  t.equal(result.code, 1)
end)

t.test("the package check names what is missing for a job, and how to install it", function()
  local root = tree {
    ["vendor/packages.sh"] = assert(fs.read "vendor/packages.sh"),
    ["vendor/packages.txt"] = "build apt sh command:sh\ndemo apt jitprof-absent library:absent\n",
  }
  t.equal(run(root .. "/vendor/packages.sh", root, {}, "check", "build").code, 0)
  local result = run(root .. "/vendor/packages.sh", root, {}, "check", "demo")
  t.equal(result.code, 1)
  t.contains(result.stderr, "apt-get install jitprof-absent\n")
end)
