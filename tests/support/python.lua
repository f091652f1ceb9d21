-- The interpreters that tests profile.
local fs = require "jitprof.fs"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local python = {}

python.DEBIAN = "/usr/bin/python3" -- 3.11, with no symbols
python.folder = assert(fs.realpath "tests/workloads/python")

-- One for each way of keeping frames, and any in PYTHONS, with spaces between them.
python.all = { python.DEBIAN }
for _, name in ipairs { "python38", "python310", "python312", "python314t" } do
  table.insert(python.all, ("%s/%s/bin/python3"):format(workloads.tools, name))
end
for path in (os.getenv "PYTHONS" or ""):gmatch "%S+" do
  table.insert(python.all, path)
end

-- The command for one of the scenes in scenes.py.
function python.scene(interpreter, ...)
  t.need(fs.stat(interpreter), interpreter)
  return { interpreter, python.folder .. "/scenes.py", ... }
end

return python
