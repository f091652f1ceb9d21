-- Self-contained HTML pages, from the style and scripts in report/web/.
local embedded = require "jitprof.native.embedded"
local json = require "jitprof.json"
local text = require "jitprof.text"

local page = {}

-- Every page has these, before its own.
local SHARED_STYLES = { "style.css", "table.css", "flame.css" }
local SHARED_SCRIPTS = {
  "common.js",
  "keys.js",
  "state.js",
  "pattern.js",
  "search.js",
  "name_parts.js",
  "name_labels.js",
  "names.js",
  "table.js",
  "flame.js",
  "flame_cursor.js",
  "flame_matches.js",
  "flame_paint.js",
}

-- The nonce is no secret: having one is what turns off inline event handlers.
local TEMPLATE = [[
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; ]] .. [[
form-action 'none'; script-src 'nonce-jitprof'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>%s</title>
<style>
%s</style>
<body>
<noscript>This page needs JavaScript. <code>jitprof report</code> prints plain text.</noscript>
%s
<script type="application/json" id="data">%s%s%s</script>
%s</html>
]]

---@param name string of a file in web/
---@return string
function page.source(name)
  return (assert(embedded.read("lua/jitprof/report/web/" .. name)))
end

---Makes any text safe in an element or a quoted attribute.
---@param words string
---@return string
function page.escape(words)
  return (
    text.printable(words):gsub("[&<>\"']", function(character)
      return ("&#%d;"):format(character:byte())
    end)
  )
end

---@class jitprof.PageParts
---@field title string
---@field body string trusted HTML
---@field styles string[] names in web/
---@field scripts string[] likewise
---@field data table the scripts get it from `pageData()`, which is in common.js
---@field packed string? is long and in base64, so it joins `data` without being encoded

---@param parts jitprof.PageParts
---@return string
function page.assemble(parts)
  local scripts = {}
  for _, names in ipairs { SHARED_SCRIPTS, parts.scripts } do
    for _, name in ipairs(names) do
      table.insert(scripts, ('<script nonce="jitprof">\n%s</script>\n'):format(page.source(name)))
    end
  end
  local styles = {}
  for _, names in ipairs { SHARED_STYLES, parts.styles } do
    for _, name in ipairs(names) do
      table.insert(styles, page.source(name))
    end
  end
  local data, after_packed = json.encode(parts.data):gsub("<", "\\u003c"), ""
  if parts.packed then
    data, after_packed = data:sub(1, -2) .. ',"packed":"', '"}'
  end
  return TEMPLATE:format(
    page.escape(parts.title),
    table.concat(styles),
    parts.body,
    data,
    parts.packed or "",
    after_packed,
    table.concat(scripts)
  )
end

return page
