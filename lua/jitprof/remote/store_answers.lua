-- On the far side: answers questions about the stores there, with a zip that has a file for each.
local errors = require "jitprof.errors"
local excerpt = require "jitprof.store.excerpt"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local layout = require "jitprof.store.layout"
local periods = require "jitprof.store.periods"
local zip = require "jitprof.native.zip"

local store_answers = {}

local MOST_LINKS = 40

---@class jitprof.StoreQuestion
---@field wants "excerpt"|"survey"|"bundle" a survey is the busiest periods, as JSON
---@field path string of the store, or of the bundle's zip
---@field range jitprof.Range
---@field pods string[]? whose periods
---@field limit integer? how many periods

---Follows a path under the node's root, where an absolute link would lead back into the pod.
---@param root string
---@param path string
---@return string
local function under(root, path)
  for _ = 1, root == "" and 0 or MOST_LINKS do
    local rest = nil
    for finish in path:gmatch "[^/]+()" do
      local target = fs.readlink(root .. path:sub(1, finish - 1))
      if target and target:find "^/" then
        rest = target .. path:sub(finish --[[@as integer]])
        break
      end
    end
    if not rest then
      break
    end
    path = rest
  end
  return root .. path
end

---@param root string
---@param path string
---@return string
local function find_store(root, path)
  local found = under(root, path)
  local _, problem = fs.list(found)
  if errors.is(problem, "EACCES") then
    errors.refuse("root-needed", ("the store %s may not be read"):format(path))
  elseif not layout.is_store(found) then
    errors.refuse(
      "no-such-store",
      "there is no store at " .. path,
      "name the folder that `jitprof run continuous` was given with --store"
    )
  end
  return found
end

---@param root string
---@param path string
---@return jitprof.File
local function open_bundle(root, path)
  local file, problem = fs.open_regular(under(root, path))
  if errors.is(problem, "EACCES") then
    errors.refuse("root-needed", path .. " may not be read")
  elseif not file then
    errors.refuse("no-such-file", "there is no bundle at " .. path, "it may have expired")
  end
  return file --[[@as jitprof.File]]
end

---@param root string
---@param question jitprof.StoreQuestion
---@param path string for a new file, on a disk; in a helper pod, /tmp is memory
---@return jitprof.File
local function answer(root, question, path)
  if question.wants == "bundle" then
    return open_bundle(root, question.path)
  end
  local store = find_store(root, question.path)
  local file <close> = assert(fs.open(path, "x"))
  if question.wants == "survey" then
    local survey = periods.survey(store, question.range, question.pods, question.limit)
    for _, detail in ipairs(survey.details) do
      detail.path = question.path .. detail.path:sub(#store + 1)
    end
    file:write(json.encode(survey))
  else
    excerpt.write(store, question.range, file)
  end
  return (assert(fs.open(path)))
end

---@param root string where the node's / is mounted, or "" on the node itself
---@param questions jitprof.StoreQuestion[]
---@param path string of the new zip, which appears only once it is whole
function store_answers.write(root, questions, path)
  local unfinished = path .. ".new"
  local archive <close> = assert(fs.open(unfinished, "x"))
  local writer <close> = zip.writer(archive)
  for index, question in ipairs(questions) do
    local file <close> = answer(root, question, path .. "." .. index)
    writer:add(tostring(index), file)
  end
  writer:finish()
  fs.rename(unfinished, path)
end

return store_answers
