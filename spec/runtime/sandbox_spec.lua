local mock = require("deployer.mock")
local native = require("deployer.native")

local function sandbox(files)
  return (assert(native.sandbox("scripts", nil, files)))
end

---Runs a function body as policy, within the limits.
local function run(body, ...)
  local sandboxed_require = sandbox({ ["case.lua"] = "return function(...) " .. body .. " end" })
  return native.call(sandboxed_require("case"), ...)
end

local function fails(body, message)
  local succeeded, error_text = pcall(run, body, native.rt)
  assert.is_false(succeeded, body)
  assert.matches(message, error_text, 1, true)
end

describe("the sandbox", function()
  it("has no way to the outside", function()
    for _, name in ipairs({
      "io",
      "os",
      "debug",
      "coroutine",
      "package",
      "dofile",
      "loadfile",
      "rawset",
      "collectgarbage",
      "_G",
    }) do
      fails("return " .. name, "case.lua:1: " .. name .. " is not defined")
    end
    fails('return require("os")', "there is no module os")
    assert.same({}, { run('return string.dump, ("").dump') })
  end)

  it("lets nothing shared be changed", function()
    fails("count = 1", "case.lua:1: cannot set the global count")
    fails("pairs = nil", "cannot set the global pairs")
    fails("string.rep = nil", "cannot set string.rep")
    fails("setmetatable(_ENV, nil)", "protected metatable")
    fails("setmetatable((...).json.array(), nil)", "protected metatable")
    assert.same(
      { false, "array" },
      { run('local rt = ... return getmetatable("") or getmetatable(_ENV), getmetatable(rt.json.array())', native.rt) }
    )
  end)

  it("loads only text, and only into the sandbox", function()
    local bytecode = "\27Lua" .. ("\0"):rep(40)
    assert.matches("binary chunk", select(2, run("return load(...)", bytecode)))
    assert.matches(
      "compiled.lua:1: .*binary chunk",
      select(2, pcall(sandbox({ ["compiled.lua"] = bytecode }), "compiled"))
    )
    fails('load("return io")()', "io is not defined")
    assert.equal(7, run('return load("return size", "chunk", "t", { size = 7 })()'))
  end)

  it("reads a file with a BOM and CRLF, and counts its lines", function()
    local saved = sandbox({ ["windows.lua"] = "\239\187\191local a = 1\r\n\r\nerror('here')\r\n" })
    assert.same({ false, "windows.lua:3: here" }, { pcall(saved, "windows") })
  end)

  it("offers cjson, with the same null", function()
    assert.is_true(run('local rt = ... return require("cjson").decode("null") == rt.json.null', native.rt))
  end)

  it("keeps cjson within the limits", function()
    assert.equal('{"a":[1]}', run('return require("cjson").encode({ a = { 1 } })'))
    assert.is_nil(run('local cjson = require("cjson") return cjson.new or cjson.decode_max_depth'))
    assert.is_false((pcall(run, 'local t = {} for _ = 1, 60 do t = { t, t } end require("cjson").encode(t)')))
  end)

  it("keeps what one call does to its rt from the next", function()
    local admit = 'return { admit = function(rt, d) if d.metadata.name == "bad" then rt.time.now = nil end end }'
    local world = mock.new({ policy = { ["site.lua"] = admit } })
    world.tolerate_errors = true
    world:deploy({}, { name = "bad" })
    assert.equal("Succeeded", world:finish(world:deploy()).status.phase)
  end)

  it("keeps xpcall's results", function()
    assert.same({ true, 3, 4 }, { run("return xpcall(function(a, b) return a + b, 4 end, error, 1, 2)") })
    assert.same({ false, "handled x" }, { run('return xpcall(error, function(e) return "handled " .. e end, "x")') })
  end)
end)

describe("policy that runs away", function()
  for name, body in pairs({
    ["in a loop"] = "while true do end",
    ["under pcall"] = "while true do pcall(function() while true do end end) end",
    ["in an xpcall handler"] = "local function spin() while true do end end xpcall(spin, spin)",
    ["under rt.guard"] = "local rt = ... while true do rt.guard(function() while true do end end) end",
    ["in __close"] = "local function spin() while true do end end pcall(load('local x <close> = setmetatable({}, { __close = ... }); (...)()'), spin) spin()",
    ["in slow library calls"] = 'local text = ("x"):rep(1e7) while true do text:upper() end',
  }) do
    it("is stopped " .. name, function()
      fails(body, "used more than 1 s of processor time")
      assert.equal(2, run("return 1 + 1"))
    end)
  end

  it("is stopped in recursion", function()
    local succeeded, message = pcall(run, "local function down() return 1 + down() end down()")
    assert.is_false(succeeded)
    assert.is_truthy(message:find("stack overflow") or message:find("not enough memory"), message)
    fails(
      "local t = {} setmetatable(t, { __tostring = function() return tostring(t) end }) tostring(t)",
      "stack overflow"
    )
  end)

  it("is stopped when it eats memory, which is then free again", function()
    fails('local all = {} while true do all[#all + 1] = ("x"):rep(1e3):rep(1e3) .. #all end', "not enough memory")
    fails('return ("x"):rep(1e9)', "not enough memory")
    assert.equal(1e7, run('return #("x"):rep(1e3):rep(1e4)'))
  end)

  it("cannot hide in a finalizer", function()
    fails("setmetatable({}, { __gc = print })", "cannot use __gc")
  end)

  it("cannot hide in a library call", function()
    for _, call in ipairs({ "find", "match", "gmatch", "gsub" }) do
      fails(
        ('("a"):rep(30):%s(("a*"):rep(30) .. "b"%s)'):format(call, call == "gsub" and ', ""' or ""):gsub("^", "return "),
        "too long"
      )
    end
    fails('return string.match("a" .. (" "):rep(20000) .. "b", "^%s*(.-)%s*$")', "too long")
    fails("table.move({}, 1, math.maxinteger - 1, 1)", "at most")
    fails("table.insert(setmetatable({}, { __len = function() return math.maxinteger - 1 end }), 1, 0)", "at most")
    assert.equal("", run('return (""):rep(math.maxinteger)'))
    assert.is_nil(run('local some = ("a"):rep(1e3) return some:rep(4e3):find(some:rep(2e3) .. "b", 1, true)'))
  end)

  it("costs its own Deployment a reconcile, and no other anything", function()
    local admit = 'return { admit = function(_, d) while d.metadata.name == "bad" do pcall(next) end end }'
    local world = mock.new({ policy = { ["site.lua"] = admit } })
    world:expect_error("used more than")
    local status = world:deploy({}, { name = "bad" }).status
    assert.equal("Pending", status.phase)
    assert.matches("site.lua:1: used more than", status.message)
    assert.equal("Succeeded", world:finish(world:deploy()).status.phase)
  end)
end)

it("a mock world that is no longer used takes no memory", function()
  local worlds = setmetatable({}, { __mode = "k" })
  worlds[mock.new().require("main")[1].reconcile] = true
  mock.new()
  collectgarbage()
  assert.is_nil(next(worlds))
end)

describe("the bounded string functions", function()
  it("allow linear work on a large text", function()
    local body = [[
      local text, words = ("key = value\n"):rep(30000), 0
      for _ in text:gmatch("(%w+) = (%w+)") do words = words + 1 end
      return words, #text:gsub("%s+", ""), text:match("^.*()\n")
    ]]
    assert.same({ 30000, 270000, 360000 }, { run(body) })
  end)

  it("find plain text as Lua does", function()
    local body =
      'local s = "a.b\\0c" return { s:find(".", 1, true) }, { s:find("\\0c", -3) }, { s:find("", 6) }, { s:find("", 7) }, { s:find("b", -100) }'
    assert.same({ { 2, 2 }, { 4, 5 }, { 6, 5 }, {}, { 3, 3 } }, { run(body) })
  end)

  it("never change a result or an error", function()
    local pieces = {
      "a",
      "b",
      ".",
      "%a",
      "%d",
      "[ab]",
      "[^a]",
      "[a-",
      "]",
      "*",
      "+",
      "-",
      "?",
      "(",
      ")",
      "()",
      "^",
      "$",
      "%1",
      "%bab",
      "%b",
      "%f[a]",
      "%f",
      "%",
    }
    local function results(subject, pattern)
      return { { pcall(string.match, subject, pattern) }, { pcall(string.gsub, subject, pattern, "x") } }
    end
    math.randomseed(7)
    for _ = 1, 3000 do
      local subject, pattern = "", ""
      for _ = 1, math.random(0, 6) do
        subject, pattern = subject .. ({ "a", "b", "1" })[math.random(3)], pattern .. pieces[math.random(#pieces)]
      end
      assert.same(results(subject, pattern), native.call(results, subject, pattern)) -- only the second is rehearsed
    end
  end)
end)
