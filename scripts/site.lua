-- A site's own site.lua takes the place of this one.

---@type Site
return {}
