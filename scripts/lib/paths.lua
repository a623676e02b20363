local failures = require("lib.failures")

local paths = {}

---A path inside a repository in its plain form, which is "" for the top. A leading slash means the top too.
---@param path string
---@param field string named in the failure
---@return string? path
---@return Failure? failure
function paths.clean(path, field)
  local steps = {}
  if path:find("%c") then
    return nil, failures.config(field .. " has a control character in it")
  end
  for step in path:gmatch("[^/]+") do
    if step == ".." and #steps == 0 then
      return nil, failures.config(("%s leads out of the repository: %s"):format(field, path))
    elseif step == ".." then
      steps[#steps] = nil
    elseif step ~= "." then
      steps[#steps + 1] = step
    end
  end
  return table.concat(steps, "/")
end

return paths
