-- Holds the page of limits and the benchmark's cases together, so that a new or changed limit needs a case.
local cases = require("bench.limits.cases")
local files = require("spec.support.files")

---The figures of the page that no case quotes, and the cases that quote none.
local function mismatches(page)
  local found, quoting = {}, {}
  for what, cell in page:gmatch("\n| ([^|\n]+) | ([^\n]+) |") do
    local rest = cell
    for _, case in ipairs(cases) do
      local figure = "%f[%w]" .. case[2]:gsub("%p", "%%%0") .. "%f[%W]"
      if what:sub(1, #case[1]) == case[1] and cell:find(figure) then
        quoting[case] = true
        rest = case.refusal and rest:gsub(figure, "", 1) or rest -- it must also be tried from above
      end
    end
    found[#found + 1] = rest:find("%d") and ("%s: %s"):format(what, rest:match("%d[%d,]*")) or nil
  end
  for _, case in ipairs(cases) do
    found[#found + 1] = not quoting[case] and case.title or nil
  end
  return found
end

describe("docs/reference/limits.md", function()
  local page = assert(files.read("docs/reference/limits.md"))

  it("has a case for each figure, and a figure for each case", function()
    assert.same({}, mismatches(page))
  end)

  it("would not with a new row or a changed figure", function()
    assert.same({ "A sandwich: 3" }, mismatches(page .. "| A sandwich | 3 layers |\n"))
    assert.same({ "A path: 18", "A path: 8 symbolic links" }, mismatches((page:gsub("8 symbolic", "18 symbolic"))))
  end)
end)
