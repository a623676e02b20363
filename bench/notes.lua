---Figures that the run in one cluster leaves for a later one to compare itself with.
local files = require("spec.support.files")

local notes = {}

local FOLDER = os.getenv("BENCH_NOTES")

---@param name string
---@return number?
function notes.read(name)
  return tonumber(files.read(FOLDER .. "/" .. name) or "")
end

---@param name string
---@param figure number
function notes.write(name, figure)
  files.write(FOLDER .. "/" .. name, tostring(figure))
end

return notes
