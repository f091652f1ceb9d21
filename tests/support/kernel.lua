-- Searches a capture's folder for addresses of the kernel.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local t = require "tests.support.check"

local kernel = {}

-- On x86-64 the code of the kernel, of modules and of BPF programs lies between these.
local LOWEST, HIGHEST = 0xffffffff80000000, 0xffffffffff000000
local AS_TEXT = "ffffffff[89a-f]%x%x%x%x%x%x%x"

function kernel.expect_no_true_address(path)
  local journal = assert(fs.read(path .. "/perf.data", 64 << 20))
  for at = 1, #journal - 7, 8 do
    local word = ("<i8"):unpack(journal, at)
    t.truthy(word < LOWEST or word >= HIGHEST, ("perf.data holds %x"):format(word))
  end
  local everything = 'find "$0" -type f ! -name perf.data -exec zcat -f {} +'
  t.equal(command.run({ "sh", "-c", everything, path }).stdout:match(AS_TEXT), nil)
end

return kernel
