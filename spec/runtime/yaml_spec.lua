local files = require("spec.support.files")
local needs = require("spec.support.needs")
local support = require("spec.runtime.support")

local rt, ok, fails = support.rt, support.ok, support.fails
local yaml, json = rt.yaml, rt.json

local function as_json(text, options)
  return json.encode(ok(yaml.decode(text, options)))
end

describe("rt.yaml", function()
  needs.it("shared", "agrees with kubectl on every recorded case but the lenient ones", function()
    local cases = json.decode(files.read(os.getenv("DEPLOYER_SHARED") .. "/contracts/yaml-cases.json"))
    local lenient, different = {}, {}
    for _, case in ipairs(cases) do
      local objects, failure = yaml.objects(case.yaml or rt.hash.unbase64(case.yaml_base64))
      if case.error and objects then
        table.insert(lenient, case.name)
      elseif case.json and json.encode(objects) ~= json.encode(case.json) then
        different[case.name] = objects and json.encode(objects) or failure.message
      end
    end
    table.sort(lenient)
    assert.same({}, different)
    assert.same({ "directive", "escape-slash", "flow-question-mark" }, lenient) -- docs/reference/yaml.md says why
  end)

  for name, case in pairs({
    booleans = { "[y, No, ON, yEs, 'yes']", '[[true,false,true,"yEs","yes"]]' },
    numbers = { "[0755, 08, 0x1F, 1_000, 1.10, 1e3, 1Gi, 1:30]", '[[493,8,31,1000,1.1,1000,"1Gi","1:30"]]' },
    keys = { "{on: 1, 010: 2, 1.10: 3, a: 4, a: 5}", '[{"1.1":3,"8":2,"a":5,"true":1}]' },
    tags = { "[!!str 1, !!int '2', !vault 3, !!binary aGk=]", '[["1",2,"3","hi"]]' },
    merges = { "- &a {x: 1}\n- &b {x: 2}\n- {x: 0, <<: [*a, *b]}", '[[{"x":1},{"x":2},{"x":1}]]' },
    documents = { "---\n# none\n--- # one\na: []\n---\nnull\n---\nb: {}\n...\nlost", '[{"a":[]},{"b":{}}]' },
    ["a stream of JSON"] = { '{"a":"\\ud83d\\ude00"}\n{"b":1}', '[{"a":"😀"},{"b":1}]' },
    ["a BOM and CRLF"] = { "\239\187\191a: |\r\n  b\r\n---\r\nc: 1\r\n", '[{"a":"b\\n"},{"c":1}]' },
    ["UTF-16"] = { "\255\254a\0:\0 \0b\0", '[{"a":"b"}]' },
    ["UTF-16 with the high byte first"] = { "\254\255\0\233\0:\0 \216\61\222\0", '[{"é":"😀"}]' },
    ["the lenient forms"] = { '%YAML 1.1\n---\n["\\/", a?b]', '[["/","a?b"]]' },
    ["an empty file"] = { "", "[]" },
  }) do
    it("reads " .. name, function()
      assert.equal(case[2], as_json(case[1]))
    end)
  end

  it("refuses UTF-16 that ends within a character, or has half of a surrogate pair", function()
    for _, text in ipairs({ "a\0b", "\61\216", "\61\216a\0", "\0\222\61\216" }) do
      assert.matches("starts as UTF-16", fails("Invalid", yaml.decode("\255\254" .. text)).message, 1, true)
    end
  end)

  it("gives scalars as they were typed", function()
    local typed = { as_typed = true }
    assert.equal('[{"on":["1.10","yes","010","~",""]}]', as_json("on: [1.10, yes, 010, ~, '']", typed))
    assert.equal('[{"a":["1.10","true"]}]', as_json('{"a": [1.10, true]}', typed))
    assert.equal('["1.10"]', as_json("1.10\n---\nnull\n---\n# nothing\n", typed))
  end)

  it("gives each alias a table of its own", function()
    local document = yaml.decode("a: &a {x: 1}\nb: *a")[1]
    document.a.x = 2
    assert.equal(1, document.b.x)
  end)

  it("flattens lists of objects, and wants a kind of each", function()
    local list = "kind: List\nitems: [{kind: A}, {kind: B}]\n---\nkind: C"
    assert.same({ { kind = "A" }, { kind = "B" }, { kind = "C" } }, yaml.objects(list))
    assert.matches("document 2", fails("Invalid", yaml.objects("kind: A\n---\na: 1")).message)
    fails("Empty", yaml.objects("# nothing"))
  end)

  it("names the line of a fault, counted from the start of the file", function()
    for _, fault in ipairs({ "c: d: e", "c: *none", "c: .inf", "c: \1", "c: {{ d }}", "c: !!int d", "--- c" }) do
      assert.matches("^line 4:", fails("Invalid", yaml.decode("a: 1\n---\nb: 2\n" .. fault .. "\n")).message)
    end
  end)

  describe("limits", function()
    local function refused(kind, reason, text)
      assert.matches(reason, fails(kind, yaml.decode(text)).message)
    end

    it("size, depth and documents", function()
      refused("TooLarge", "larger", ("#"):rep(16 * 1024 * 1024 + 1))
      refused("Invalid", "more than 200 levels", ("["):rep(100000))
      refused(
        "Invalid",
        "more than 200 levels",
        "- &a " .. ("["):rep(150) .. ("]"):rep(150) .. "\n- " .. ("["):rep(60) .. "*a]"
      )
      refused("TooLarge", "documents", ("a\n---\n"):rep(10001))
      refused("TooLarge", "with the empty ones", ("---\n"):rep(100001))
    end)

    it("values, in JSON too", function()
      refused("Invalid", "more than 250000 values", "a: [" .. ("1,"):rep(250000) .. "1]")
      refused("Invalid", "more than 250000 values", '{"a": [' .. ("1,"):rep(250000) .. "1]}")
    end)

    it("maps and lists, which cost the most, in JSON too", function()
      refused("Invalid", "more than 100000 maps and lists", '{"a": [' .. ("[],"):rep(99998) .. "[]]}")
    end)

    it("aliases", function()
      local lines = { "- &a0 [x]" }
      for level = 1, 9 do
        lines[level + 1] = ("- &a%d [%s]"):format(level, ("*a" .. level - 1):rep(9, ","))
      end
      refused("Invalid", "over 99%% .* aliases", table.concat(lines, "\n"))
      refused("Invalid", "more than 32 MiB", "- &a " .. ("x"):rep(1000000) .. ("\n- *a"):rep(40))
      refused("Invalid", "contains itself", "&a [*a]")
    end)

    it("tags, which a directive can make long", function()
      local directive = "%TAG !t! " .. ("x"):rep(100000) .. "\n---\n"
      for _, node in ipairs({ "a", "[]", "{}" }) do
        refused("Invalid", "more than 32 MiB", directive .. ("- !t!a " .. node .. "\n"):rep(400))
      end
    end)

    it("directives, whose cost grows with their square", function()
      local lines = {}
      for index = 1, 101 do
        lines[index] = ("%%TAG !t%d! tag:\n"):format(index)
      end
      refused("Invalid", "directives", table.concat(lines) .. "---\na: 1")
    end)
  end)

  it("writes block style, and quotes text that would read as something else", function()
    local value = { a = { "yes", "1:30", "plain", 1 }, b = "two\nlines\n", c = {}, d = json.array() }
    assert.equal('a:\n- "yes"\n- "1:30"\n- plain\n- 1\nb: |\n  two\n  lines\nc: {}\nd: []\n', yaml.encode(value))
  end)

  it("reads back whatever it writes", function()
    math.randomseed(1)
    for _ = 1, 2000 do
      local value = { key = support.random_value(3) }
      local text = yaml.encode(value)
      assert.equal(json.encode({ value }), json.encode((yaml.decode(text))), text)
    end
  end)
end)
