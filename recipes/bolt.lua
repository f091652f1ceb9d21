local bolt = require "jitprof.bolt"
local jp = require "jitprof"

-- What is done with each new profile. A step that raises an error ends the attempt: the binary
-- stays as it was, and the service tries again only if the cause may pass, as a full disk does.
---@param attempt jitprof.bolt.Attempt
local function optimise(attempt)
  attempt:run_bolt() -- on the original, into a private file
  attempt:verify() -- with VERIFY_COMMAND, if there is one
  attempt:benchmark() -- with BENCHMARK_COMMAND, if there is one
  attempt:activate() -- if it is whole, starts, and wins in --binary's command; keeps the original
end

return jp.recipe {
  summary = "Samples a native program, optimises it with BOLT, and swaps the result in",
  options = {
    config = {
      value = "FILE",
      help = "run as a service for the apps in this file (default: /etc/dfot/dfot.ini)",
    },
    keep = { default = false, help = "leave binaries optimised when the service stops" },
    log = { value = "FILE", help = "append messages to this file, not to stderr" },
    log_level = {
      choices = { "FATAL", "ERROR", "WARN", "INFO", "DEBUG" },
      help = "overrides LOG_LEVEL",
    },
    state_dir = {
      default = "/var/lib/jitprof/bolt",
      value = "DIR",
      help = "where the original binaries are kept",
    },
    status = { default = false, help = "show each binary's progress" },
    json = { default = false, help = "print --status as JSON" },
    rollback = {
      bare = true,
      value = "[APP]",
      help = "restore one app's original binary, or all of them",
    },

    binary = {
      value = "PATH",
      help = "optimise this file once, from a run of the command that follows --",
    },
    profile = {
      value = "FILE",
      help = "with --binary: use this profile instead of running a command",
    },
    sample = { default = false, help = "with --binary: sample, instead of counting branches" },
    skip_comparison = { default = false, help = "with --binary: keep the result, faster or not" },
    frequency = {
      short = "F",
      type = "integer",
      value = "HZ",
      help = "the sampling rate (default: COLLECTOR_SAMPLING_FREQ, else 4000)",
    },
    libraries = { value = "PATHS", help = "more shared libraries to optimise, or `none`" },
    bolt_dir = { value = "DIR", help = "the folder with llvm-bolt; overrides BOLT_DIR" },
    bolt_options = { value = "OPTIONS", help = "llvm-bolt's options; overrides BOLT_OPTIONS" },
    bolt_memory = {
      type = "size",
      value = "SIZE",
      help = "BOLT's memory limit (default: a quarter of what is available)",
    },
    update_debug_info = { default = false, help = "keep debug info, like UPDATE_DEBUG_INFO = 1" },
    drop_debug_info = { default = false, help = "drop debug info, like UPDATE_DEBUG_INFO = 0" },
    verify_command = { value = "COMMAND", help = "a test that the new binary, {}, must pass" },
    benchmark_command = {
      value = "COMMAND",
      help = "it must take less CPU if {} is the new binary",
    },
  },
  common_options = { "binary", "profile", "verify_command", "config", "status", "rollback" },

  check_main = function(options, argv)
    bolt.check_options(options, argv)
    return bolt.check(options)
  end,

  main = function(options, argv)
    bolt.check_options(options, argv)
    if options.status then
      return bolt.print_status(options)
    elseif options.rollback then
      return bolt.rollback(options)
    elseif options.binary then
      return bolt.optimise_once(options, argv, optimise)
    end
    return bolt.serve(options, optimise)
  end,
}
