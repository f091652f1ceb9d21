local json = require "jitprof.json"
local t = require "tests.support.check"

t.test("64-bit integers are exact, and larger ones still parse", function()
  local text = "[9223372036854775807,-9223372036854775808,9007199254740993]"
  t.equal(json.decode(text), { math.maxinteger, math.mininteger, (1 << 53) + 1 })
  t.equal(json.encode(json.decode(text)), text)
  t.equal(json.decode "18446744073709551615", 2.0 ^ 64)
  local mixed = [=[{"1":"-2\"3\\","a":[4.0,-5e1,true,9007199254740993],"a":[6,9007199254740995]}]=]
  t.equal(json.encode(json.decode(mixed)), [=[{"1":"-2\"3\\","a":[6,9007199254740995]}]=])
end)

t.test("floats are short, and read back the same", function()
  t.equal(json.encode { 0.1, 1.0, 1e300, 0.1 + 0.2 }, "[0.1,1.0,1e+300,0.30000000000000004]")
  t.equal(json.encode { 0 / 0, math.huge }, "[null,null]")
  math.randomseed(1)
  for _ = 1, 2000 do
    local number = string.unpack("d", string.pack("i8", math.random(0)))
    if math.abs(number) < math.huge then
      t.equal(json.decode(json.encode(number)), number)
    end
  end
end)

t.test("empty lists, empty objects and null stay what they are; keys are sorted", function()
  local text = '{"a":[],"b":{},"c":null,"d":[null,false]}'
  t.equal(json.encode(json.decode(text)), text)
  t.equal(json.decode "null", json.null)
  t.equal(
    json.encode({ b = json.array(), a = { 1 } }, { pretty = true }),
    '{\n  "a": [\n    1\n  ],\n  "b": []\n}'
  )
end)

t.test("any bytes make a valid string", function()
  t.equal(json.encode { ["k\0"] = 'a/"\n\xffé' }, '{"k\\u0000":"a/\\"\\n\u{fffd}é"}')
  t.equal(json.encode "\x7f\u{9b}\u{a0}", '"\\u007f\\u009b\u{a0}"')
  t.equal(json.decode '\xef\xbb\xbf "\\ud83d\\ude00\\u0000"\r\n', "\u{1f600}\0")
  t.equal(json.decode [[{"a\u0000b":"\\u0000"}]], { ["a\0b"] = "\\u0000" })
end)

t.test("bad and oversized input is an error that says so", function()
  for _, text in ipairs { "", "{", "[1,]", "{} x", "{}\0x", '"a', '"\\u12x4"', "tru" } do
    t.equal(select(2, json.decode(text)).code, "malformed", text)
  end
  t.equal(select(2, json.decode(("["):rep(1000))).code, "limit")
  t.equal(select(2, json.decode("[" .. ("{},"):rep(3000000) .. "0]")).code, "limit")
end)

t.test("what JSON cannot hold is refused, not dropped", function()
  local cycle = {}
  cycle.self = cycle
  local values = { print, cycle, { 1, a = 2 }, { 1, nil, 3 }, { [0] = 1 }, { [true] = 1 } }
  for _, value in ipairs(values) do
    t.raises(function()
      json.encode(value)
    end, "not-json")
  end
end)

t.test("damaged documents are parsed or refused", function()
  local text = '{"a":[1,-2.5e3,"x\\u00e9\\n",null,true],"b":{"c":18446744073709551615}}'
  math.randomseed(2)
  for _ = 1, 3000 do
    local at = math.random(#text)
    local damaged = text:sub(1, at - 1) .. string.char(math.random(0, 255)) .. text:sub(at + 1)
    local value, failure = json.decode(damaged)
    t.truthy(failure or json.decode(json.encode(value)), damaged)
  end
end)
