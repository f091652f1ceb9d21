-- Exceptions that are thrown so often that making and unwinding them costs CPU time.
local THROWING = {
  -- Java
  "java.lang.Throwable.<init>",
  "java.lang.Throwable.fillInStackTrace",
  "*Exception.<init>",
  "OptoRuntime::handle_exception_C*",
  "OptoRuntime::rethrow_C",
  "Runtime1::exception_handler_for_pc",
  "InterpreterRuntime::exception_handler_for_exception",
  "SharedRuntime::*exception_handler_for_return_address",
  -- .NET
  "[.NET exceptions*",
  "System.*.Throw*Exception",
  "System.Runtime.EH.*",
  "System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw",
  "IL_Throw*",
  -- Node.js, Go, C++ and Rust
  "v8::internal::ErrorUtils::Construct",
  "v8::internal::Isolate::UnwindAndFindHandler",
  "v8::internal::Runtime_Throw",
  "runtime.gopanic",
  "__cxa_throw",
  "_Unwind_RaiseException",
  "_Unwind_Resume",
  "_Unwind_Find_FDE",
  "__gxx_personality_v0",
}

---@type jitprof.Rule
return {
  kinds = { "on-cpu", "wall" },
  order = 10,
  find = function(case)
    local thrown = case:samples(THROWING)
    if not case:stands_out(thrown, 0.1) then
      return
    end
    local from, frames = case:blame(thrown, "thrown from")
    case:add {
      code = "exceptions",
      share = thrown.share,
      message = ("%s goes into exceptions%s."):format(case:share(thrown), from),
      frames = frames,
      next = case:report { callers = frames[1] },
    }
  end,
}
