std = "lua54"
max_line_length = 100
self = false
-- These files only declare the functions that C provides.
files["lua/types"] = { unused = false }
-- Each cell of the manual's tables is one string.
files["docs/tools/codes.lua"] = { max_line_length = false }
