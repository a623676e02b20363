-- What a site may rely on from one release to the next. The reference lists these modules with their functions.
local public = {}

public.MODULES = {
  "engines.common.checkout",
  "engines.common.held_run",
  "engines.common.job",
  "lib.failures",
  "lib.owners",
  "lib.tables",
  "services.git",
  "services.secrets",
  "services.settings",
}

---What site.lua may return, with the type of each.
public.SITE_TYPES = {
  admit = "function",
  chain = "function",
  controllers = "table",
  mutate = "function",
  notify = "function",
  route = "function",
  teardown = "function",
}

---@param module string
---@return boolean
function public.has(module)
  for _, name in ipairs(public.MODULES) do
    if name == module then
      return true
    end
  end
  return false
end

return public
