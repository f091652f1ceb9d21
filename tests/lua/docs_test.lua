-- The manual's links, paths and codes, against the repository.
local command = require "jitprof.command"
local docs = require "tests.support.docs"
local fs = require "jitprof.fs"
local t = require "tests.support.check"

local function anchors_of(path)
  local anchors = {}
  for heading in ("\n" .. docs.page(path).prose):gmatch "\n#+ ([^\n]+)" do
    anchors[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
  end
  return anchors
end

t.test("every relative link and anchor resolves, and the README lists every page", function()
  local broken, count, readme = {}, 0, assert(fs.read "README.md")
  for _, page in ipairs(docs.pages()) do
    for link in page.prose:gsub("`[^`]*`", ""):gmatch "%]%(([^)]+)%)" do
      local file, anchor = link:match "^([^#]*)#?(.*)$"
      local path = file == "" and page.path or page.path:gsub("[^/]*$", "", 1) .. file
      if not link:find "^%a+:" then
        count = count + 1
        if not fs.stat(path) or anchor ~= "" and not anchors_of(path)[anchor] then
          table.insert(broken, page.path .. ": " .. link)
        end
      end
    end
    t.truthy(page.path == "README.md" or readme:find(page.path .. ") |", 1, true), page.path)
  end
  t.equal(broken, {})
  t.at_least(count, 100)
end)

local SOURCE_FOLDERS = {
  core = "",
  docs = "",
  lua = "",
  tests = "",
  vendor = "",
}

t.test("every source file that the manual names exists", function()
  local named, found = {}, {}
  for _, page in ipairs(docs.pages()) do
    for _, span in ipairs(docs.spans(page.prose)) do
      local above = SOURCE_FOLDERS[span:match "^(%l+)/[%l%d_./-]*$"]
      if above then
        named[span], found[span] = true, fs.stat(above .. span)
      end
    end
  end
  t.truthy(named["core/base"])
  t.equal(docs.missing(named, found), {})
end)

-- Codes reach users by many routes, so every hyphenated word in quotes counts as one unless it is
-- listed here.
local NOT_CODES = [[
  branch-misses bus-cycles cache-misses cache-references context-switches cpu-clock cpu-migrations
  major-faults minor-faults page-faults ref-cycles stalled-cycles-backend stalled-cycles-frontend
  content-length transfer-encoding utf-8 cri-o enable-bat frame-pointer stack-copy helper-namespace
  hotspot-agent image-name jitprof-fd jitprof-fd7 jitprof-remote jitprof-types kubectl-jitprof
  kube-system
  connect-timeout content-type data-binary max-time retry-after show-error user-agent
  ld-musl off-cpu on-cpu output-closed perf-map process-start-time r-xp remote-side rolled-back
  stem-2 stem-3 stop-trace every-runtime symbols-jit symbols-start lock-holder wait-site
  ed-delete-next-char ed-delete-prev-word ed-move-to-beg ed-move-to-end ed-prev-word
  ed-search-prev-history em-next-word vi-kill-line-prev
]]
-- A code of one word is known by what it is given to.
local TAKE_A_CODE = {
  "errors%.new%(",
  "error_new%(",
  "%.fail%(",
  "%.usage%(",
  "refuse%(",
  "refusal%(",
  "degrade%(",
  "note%(",
  "note_share%(",
  "%f[%w_]code =",
}
-- These are put together, by source that matches the pattern.
local COMPOSED = {
  ["helper-not-adopted"] = "%(helper%-not%-adopted%)",
  ["unexpected-container"] = 'expect%(%s*"container"',
  ["unexpected-image"] = 'expect%(%s*"image"',
}

local function codes_in_source()
  local codes = {}
  local listing = command.run { "find", "lua/jitprof", "recipes", "core", "-type", "f" }
  for path in listing.stdout:gmatch "[^\n]+" do
    local source = assert(fs.read(path))
    for word in source:gmatch(path:find "%.lua$" and '"(%w[%l%d]*%-[%l%d-]*[%l%d])"' or "^$") do
      codes[word] = word:find "%l" and true or nil
    end
    for _, call in ipairs(TAKE_A_CODE) do
      for word in source:gmatch(call .. '%s*"(%l+%-?[%l-]*%l)"') do
        codes[word] = true
      end
    end
    for code, pattern in pairs(COMPOSED) do
      codes[code] = codes[code] or source:find(pattern)
    end
  end
  codes.string = nil -- the type of a stored code
  for word in NOT_CODES:gmatch "%S+" do
    codes[word] = nil
  end
  return codes
end

t.test("every code that the source can give is declared, and no other", function()
  local declared, given = {}, codes_in_source()
  for _, group in ipairs(dofile "docs/tools/codes.lua") do
    for _, row in ipairs(group) do
      for code in row.code:gmatch "%S+" do
        declared[code] = true
      end
    end
  end
  t.equal(docs.missing(given, declared), {}, "neither in docs/tools/codes.lua nor in NOT_CODES")
  t.equal(docs.missing(declared, given), {}, "declared, but never given")
end)

t.test("docs/troubleshooting.md is up to date", function()
  local page = dofile "docs/tools/codes_page.lua"
  t.truthy(fs.read "docs/troubleshooting.md" == page, "it is stale: run `make docs`")
end)
