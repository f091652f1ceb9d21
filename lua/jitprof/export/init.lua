--- Sends profiles to Pyroscope or to an OTLP receiver, as docs/continuous.md describes.
local errors = require "jitprof.errors"
local queue = require "jitprof.export.queue"
local receiver = require "jitprof.export.receiver"
local tables = require "jitprof.base.tables"

local export = {}

local QUEUE_SIZE, SMALLEST_QUEUE = 64 << 20, 1 << 20

---@class jitprof.PushOptions
---@field push string? the receiver's URL
---@field push_format ("pyroscope"|"otlp")?
---@field push_auth string? the path of a file, as are the next three
---@field push_headers string?
---@field push_ca string?
---@field push_cert string?
---@field push_queue integer? bytes

---@private
---@type table<string, jitprof.Option>
export.RECEIVER_OPTIONS = {
  push_format = {
    choices = { "pyroscope", "otlp" },
    help = "the receiver's protocol (default: otlp on port 4318, else pyroscope)",
  },
  push_auth = { value = "FILE", help = "a file with USER:PASSWORD or a bearer token" },
  push_headers = { value = "FILE", help = "a file with more headers, such as X-Scope-OrgID: shop" },
  push_ca = { value = "FILE", help = "trust this certificate authority, for HTTPS" },
  push_cert = { value = "FILE", help = "a client's certificate and its key, for HTTPS" },
}

---Adds `--push` and the flags that go with it to a recipe's options.
---@param options table<string, jitprof.Option>
---@return table<string, jitprof.Option>
function export.with_options(options)
  options.push = { value = "URL", help = "also send the profiles to Pyroscope or to OTLP" }
  options.push_queue = { type = "size", help = "the disk space for unsent profiles (default: 64M)" }
  for name, option in pairs(export.RECEIVER_OPTIONS) do
    options[name] = option
  end
  return options
end

---@param options jitprof.PushOptions
---@return jitprof.Receiver?
local function receiver_of(options)
  if not options.push then
    for _, name in ipairs(tables.sorted_keys(export.with_options {})) do
      if options[name] then
        local message = ("--%s does nothing without --push"):format(name:gsub("_", "-"))
        errors.usage("bad-usage", message, "add --push URL")
      end
    end
    return nil
  elseif (options.push_queue or QUEUE_SIZE) < SMALLEST_QUEUE then
    errors.usage("bad-value", "--push-queue is too small for one request", "give at least 1M")
  end
  return receiver.new(options.push, options)
end

---Raises what `open` would for these options. It sends nothing.
---@param options jitprof.PushOptions
function export.check(options)
  receiver_of(options)
end

---Starts to send what is queued in a store, which the caller must have open. Without
---`options.push` it returns nil.
---@param options jitprof.PushOptions
---@param store string its path
---@return jitprof.PushQueue?
function export.open(options, store)
  local found = receiver_of(options)
  return found and queue.open(store, found, options.push_queue or QUEUE_SIZE)
end

return export
