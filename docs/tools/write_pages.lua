-- Writes the pages of the manual that are generated. `make docs` runs it.
local fs = require "jitprof.fs"

fs.write("docs/api.md", dofile "docs/tools/api_page.lua")
fs.write("docs/troubleshooting.md", dofile "docs/tools/codes_page.lua")
