local columns = require "jitprof.report.columns"
local native_text = require "jitprof.native.text"
local t = require "tests.support.check"

t.test("tables line up, and lines are cut, by the cells of a terminal", function()
  t.equal(columns.format { { "漢字", "a" }, { "e\u{301}", "b" } }, "漢字  a\ne\u{301}     b\n")
  t.equal({ native_text.fit("a漢字", 4) }, { 3, "a漢" })
end)

t.test("UTF-16 is converted both ways, as far as it is well formed", function()
  local units = "a\0\xac\x20\x3d\xd8\x25\xdd"
  t.equal(native_text.to_utf16 "a€🔥", units)
  t.equal({ native_text.from_utf16(units) }, { "a€🔥", true })
  t.equal({ native_text.from_utf16(units:sub(1, -3)) }, { "a€", false })
  t.equal({ native_text.from_utf16 "" }, { "", true })
end)
