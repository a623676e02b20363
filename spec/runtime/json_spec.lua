local support = require("spec.runtime.support")

local json, fails, raises = support.rt.json, support.fails, support.raises
local REPLACEMENT = utf8.char(0xFFFD)

describe("rt.json", function()
  it("keeps empty lists, empty maps and null apart", function()
    local text = '{"list":[],"map":{},"nested":[[],{},null,false],"nothing":null}'
    local value = json.decode(text)
    assert.is_true(json.is_array(value.list))
    assert.is_false(json.is_array(value.map))
    assert.equal(json.null, value.nothing)
    assert.equal(text, json.encode(value))
    assert.equal("[{},[],[]]", json.encode({ {}, json.array(), json.array({}) }))
  end)

  it("spans whole values, whatever their strings hold", function()
    local text = [[ {"a":"}\"\\"}, "]", [1,[2] ], 3 ] tail]]
    local function spanned(first, least)
      return text:sub(first, json.span(text, first, least))
    end
    assert.equal([[ {"a":"}\"\\"}]], spanned(1, 0))
    assert.equal([[ {"a":"}\"\\"}, "]"]], spanned(1, 15))
    assert.equal([[ {"a":"}\"\\"}, "]", [1,[2] ], 3 ]], spanned(1, 1000))
    assert.same({ 2, 2, 0 }, { json.span('"\\', 1, 0), json.span("{[", math.maxinteger, 0), json.span("]", 1, 0) })
    assert.has_error(function()
      json.span(text, 0, 0)
    end)
  end)

  it("reads a bare scalar", function()
    assert.same({ 1, false, json.null }, { json.decode("1"), json.decode(" false\n"), json.decode("null") })
  end)

  it("keeps every int64 whole", function()
    for _, number in ipairs({ 0, 9007199254740993, math.maxinteger, math.mininteger }) do
      assert.equal(tostring(number), tostring(json.decode(tostring(number))))
      assert.equal(tostring(number), json.encode(number))
    end
  end)

  it("reads integers beyond int64 as doubles, and leaves their neighbours alone", function()
    local list = json.decode('[9223372036854775808,-9223372036854775809,1e2,100000000000000000000000,7,"\\"99"]')
    assert.same({ 2.0 ^ 63, -2.0 ^ 63, 100, 1e23, 7, '"99' }, list)
    assert.same({ "float", "float", "integer" }, { math.type(list[1]), math.type(list[2]), math.type(list[5]) })
  end)

  it("writes whole floats without a fraction, and others in their shortest form", function()
    assert.equal("[3,0,0.1,0.30000000000000004,1e+21]", json.encode({ 3.0, -0.0, 0.1, 0.1 + 0.2, 1e21 }))
  end)

  it("keeps NUL in a value, and refuses it in a key instead of cutting the key", function()
    assert.same({ a = "b\0c" }, json.decode('{"a":"b\\u0000c"}'))
    assert.equal('"b\\u0000c"', json.encode("b\0c"))
    fails("Invalid", json.decode('{"a\\u0000b" : 1}'))
    assert.same({ ["a\\u0000"] = 1 }, json.decode('{"a\\\\u0000":1}'))
  end)

  it("joins every surrogate pair", function()
    for code = 0x10000, 0x10FFFF, 0x3FF do
      local high, low = 0xD800 + math.floor((code - 0x10000) / 0x400), 0xDC00 + code % 0x400
      assert.equal(utf8.char(code, code), json.decode(('"\\u%04x\\u%04x\\u%04X\\u%04X"'):format(high, low, high, low)))
    end
  end)

  it("replaces lone surrogates and bytes that are not UTF-8", function()
    assert.same({ REPLACEMENT .. "x", REPLACEMENT }, json.decode('["\\ud83dx","\\ude00"]'))
    assert.equal('"a' .. REPLACEMENT:rep(7) .. '"', json.encode("a\255\192\128\237\160\128\226"))
  end)

  it("escapes what YAML would misread, and nothing else", function()
    local text = utf8.char(1, 0x7F, 0x85, 0x9F, 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF) .. '"\\\n\t'
    assert.equal([["\u0001\u007f\u0085\u009f\u2028\u2029\ufeff\ufffe\uffff\"\\\n\t"]], json.encode(text))
    assert.equal('"a/é😀"', json.encode("a/é😀"))
  end)

  it("sorts keys", function()
    assert.equal('{"B":1,"a":2,"ab":3,"b":4}', json.encode({ b = 4, ab = 3, a = 2, B = 1 }))
  end)

  it("refuses what is not JSON, and names the line", function()
    for _, text in ipairs({ "", "{", "[1,]", "1 2", "{} x", "NaN", "[Infinity]", "1e999", "0x10", "'a'", "{}\0" }) do
      fails("Invalid", json.decode(text))
    end
    assert.matches("^line 3:", fails("Invalid", json.decode('{\n"a": 1,\n"b": ?}')).message)
  end)

  it("says what is wrong, and where", function()
    for text, message in pairs({
      ['{\r\n  "café" 1}'] = "line 2: not JSON: expected a colon (column 10)",
      ['{"a": 1,\n}'] = "line 2: not JSON: expected a key in double quotes (column 1)",
      ["{'a': 1}"] = "line 1: not JSON: expected a key in double quotes (column 2)",
      ['{"a": 1]'] = "line 1: not JSON: expected , or } (column 8)",
      ["[[] 1]"] = "line 1: not JSON: expected , or ] (column 5)",
      ["[,1]"] = "line 1: not JSON: expected a value (column 2)",
      ["[1.]"] = "line 1: not JSON: a number lacks a digit (column 4)",
      ["[1e999]"] = "line 1: a number is too large (column 2)",
      ['"a\nb"'] = "line 1: not JSON: a string has a line break or control character (column 3)",
      ['"a\\x"'] = "line 1: not JSON: a backslash starts no escape (column 3)",
      ['["a'] = "line 1: not JSON: it ends too soon (column 4)",
      ["-01"] = "line 1: not JSON: text follows the value (column 3)",
    }) do
      assert.equal(message, fails("Invalid", json.decode(text)).message)
    end
  end)

  it("reads text that is not ASCII, with or without a byte order mark", function()
    assert.same({ ["café"] = "日本語 😀" }, json.decode('{"café":"日本語 😀"}'))
    assert.same({ "é" }, json.decode('\239\187\191["é"]\r\n'))
  end)

  it("raises on what JSON cannot hold", function()
    local cycle = {}
    cycle.self = cycle
    raises("contains itself", json.encode, cycle)
    raises("gaps or named fields", json.encode, { 1, a = 2 })
    raises("number as a key", json.encode, { [2] = 1 })
    raises("infinity or NaN", json.encode, { 0 / 0 })
    raises("a function", json.encode, { print })
  end)

  it("limits depth", function()
    local deepest = ("["):rep(200) .. "1" .. ("]"):rep(200)
    assert.equal(deepest, json.encode(json.decode(deepest)))
    fails("Invalid", json.decode("[" .. deepest .. "]"))
    assert.matches("more than 200 levels", fails("Invalid", json.decode(("["):rep(100000))).message)
    raises("more than 200 levels", json.encode, { json.decode(deepest) })
  end)

  it("limits what a short text may cost as a tree, and counts nothing inside a string", function()
    assert.equal(99999, #json.decode("[" .. ("[]"):rep(99999, ",") .. "]"))
    assert.matches("100000 maps", fails("TooLarge", json.decode("[" .. ("{}"):rep(100000, ",") .. "]")).message)
    assert.matches("1000000 values", fails("TooLarge", json.decode("[" .. ("1"):rep(1000000, ",") .. "]")).message)
    fails("Invalid", json.decode("{'\"':[" .. ("{}"):rep(100000, ",") .. "]}"))
    assert.equal(400000, #json.decode('"' .. ('\\"{'):rep(200000) .. '"'))
  end)

  it("reads back whatever it writes", function()
    math.randomseed(1)
    for _ = 1, 1000 do
      local text = json.encode(support.random_value(3))
      assert.equal(text, json.encode(support.ok(json.decode(text))))
    end
  end)
end)
